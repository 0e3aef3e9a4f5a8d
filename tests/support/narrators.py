"""Vision-language models of several real architectures, at toy sizes and with random weights."""

import string

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from videoprose.common.hub import model_folder
from videoprose.models.settings import PretrainedSettings

TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT |= {"num_key_value_heads": 1, "head_dim": 16, "initializer_range": 0.3}  # so that what it sees matters
QWEN_TOWER = {"depth": 2, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
QWEN_MARKS = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
}


def save_narrator(folder, family="smolvlm"):
    torch.manual_seed(0)
    config, processor = FAMILIES[family]()
    model = transformers.AutoModelForImageTextToText.from_config(config)
    for name, parameter in model.named_parameters():
        if "mm_input_projection" in name:  # which starts at zero, and so blind
            torch.nn.init.normal_(parameter)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def _smolvlm():
    """With the default model's own processor."""
    published = model_folder(PretrainedSettings().model, "pretrained.model")
    config = transformers.AutoConfig.from_pretrained(published)
    config.text_config.update(TOWER | {"num_key_value_heads": 2, "head_dim": 8, "initializer_range": 1.0})
    config.vision_config.update(TOWER | {"image_size": 128})  # four tokens to a picture
    processor = transformers.AutoProcessor.from_pretrained(published, image_seq_len=4)
    for each in (processor.image_processor, processor.video_processor):
        each.size = each.max_image_size = {"longest_edge": 128}
    return config, processor


def _tokenizer(end, marks, others, **named):
    """A token for each character, in which a space is Ġ and a line's end is Ċ."""
    alphabet = string.ascii_letters + string.digits + "ĠĊ.,?<>|_/"
    tokenizer = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<pad>", end, *others, *marks.values()])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", extra_special_tokens=marks, **{"eos_token": end} | named
    )


def _template(begin, end, shown, answerer="assistant", before="", cue=""):
    """`cue` is put before every answer."""
    parts = "".join(f"{{% elif part.type == '{kind}' %}}{marks}" for kind, marks in shown.items())
    turn = f"{{{{ '{begin}' + ('user\\n' if turn.role == 'user' else '{answerer}\\n{cue}') }}}}"
    return (
        f"{before}{{% for turn in messages %}}{turn}{{% for part in turn.content %}}"
        f"{{% if part.type == 'text' %}}{{{{ part.text }}}}{parts}{{% endif %}}{{% endfor %}}{{{{ '{end}\\n' }}}}"
        f"{{% endfor %}}{{% if add_generation_prompt %}}{{{{ '{begin}{answerer}\\n{cue}' }}}}{{% endif %}}"
    )


def _qwen(config_class, text, tower, cue=""):
    tokenizer = _tokenizer("<|im_end|>", QWEN_MARKS, ["<|im_start|>"])
    shown = {kind: f"<|vision_start|><|{kind}_pad|><|vision_end|>" for kind in ("image", "video")}
    patches = {"patch_size": 16, "size": {"shortest_edge": 32 * 32, "longest_edge": 4 * 96 * 96}}
    processor = transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(**patches),
        tokenizer,
        transformers.Qwen3VLVideoProcessor(**patches),
        _template("<|im_start|>", "<|im_end|>", shown, cue=cue),
    )
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [3, 3, 2], "mrope_interleaved": True}
    config = config_class(
        text_config=TEXT | {"vocab_size": len(tokenizer), "rope_parameters": rope | text.pop("rope", {})} | text,
        vision_config=QWEN_TOWER | {"num_position_embeddings": 16, "initializer_range": 0.3} | tower,
        **{f"{name}_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in QWEN_MARKS.items()},
    )
    return config, processor


def _qwen3_vl():
    return _qwen(transformers.Qwen3VLConfig, {}, {"deepstack_visual_indexes": [0]})


def _qwen3_5():
    """With a recurrent layer before the one that attends."""
    recurrent = {f"linear_{kind}_head_dim": 8 for kind in ("key", "value")}
    recurrent |= {f"linear_num_{kind}_heads": 2 for kind in ("key", "value")}
    text = recurrent | {"layer_types": ["linear_attention", "full_attention"], "rope": {"partial_rotary_factor": 1.0}}
    return _qwen(transformers.Qwen3_5Config, text, {}, cue="<think>\\n\\n</think>\\n\\n")


def _gemma3():
    """It takes no video, its turns don't end as its texts do, and one layer sees only a window."""
    marks = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    others = ["<start_of_turn>", "<bos>", "<eos>"]
    tokenizer = _tokenizer("<end_of_turn>", marks, others, bos_token="<bos>", eos_token="<eos>")
    template = _template("<start_of_turn>", "<end_of_turn>", {"image": "<start_of_image>"}, "model", "<bos>")
    pictures = transformers.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 24}
    config = transformers.Gemma3Config(
        text_config=TEXT | layers | {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id},
        vision_config=TOWER | {"image_size": 32, "patch_size": 8},
        mm_tokens_per_image=4,
        tie_word_embeddings=False,
        initializer_range=0.3,
        **{f"{name}_index": tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()},
    )
    return config, transformers.Gemma3Processor(pictures, tokenizer, template, image_seq_length=4)


FAMILIES = {"smolvlm": _smolvlm, "qwen3_5": _qwen3_5, "qwen3_vl": _qwen3_vl, "gemma3": _gemma3}
