"""Vision-language models of several real architectures, at toy sizes and with random weights.

Their chat templates, special tokens and stop tokens are the real ones, and so are Qwen's processor settings.
"""

import string
from importlib.metadata import distribution

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support.saving import built_once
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


@built_once
def save_narrator(folder, family="smolvlm"):
    torch.manual_seed(0)
    config, processor = FAMILIES[family]()
    model = transformers.AutoModelForImageTextToText.from_config(config)
    for name, parameter in model.named_parameters():
        if "mm_input_projection" in name:  # which starts at zero, and so blind
            torch.nn.init.normal_(parameter)
    if family == "qwen3_vl":  # as it is published
        stops = processor.tokenizer.convert_tokens_to_ids(["<|im_end|>", "<|endoftext|>"])
        model.generation_config.update(do_sample=True, temperature=0.7, top_k=20, top_p=0.8, eos_token_id=stops)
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


def _tokenizer(special, marks, **named):
    """A token for each character, in which a space is Ġ and a line's end is Ċ."""
    alphabet = string.ascii_letters + string.digits + "ĠĊ.,?<>|_/"
    tokenizer = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    tokenizer.add_special_tokens([*special, *marks.values()])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, extra_special_tokens=marks, **named)


def chat_template(name):
    """The makers' own, of which trl ships copies."""
    return distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text("utf-8")


def qwen_processor(template):
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    tokenizer = _tokenizer(special, QWEN_MARKS, eos_token="<|im_end|>", pad_token="<|endoftext|>")
    tokenizer.add_tokens(["<think>", "</think>"])  # which aren't special, and so stay in decoded text
    patches = {"patch_size": 16, "temporal_patch_size": 2, "merge_size": 2}
    patches |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    return transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(**patches, size={"shortest_edge": 65_536, "longest_edge": 16_777_216}),
        tokenizer,
        transformers.Qwen3VLVideoProcessor(**patches, size={"shortest_edge": 4096, "longest_edge": 25_165_824}),
        chat_template(template),
    )


def _qwen(config_class, text, tower, template):
    processor = qwen_processor(template)
    tokenizer = processor.tokenizer
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [3, 3, 2], "mrope_interleaved": True}
    config = config_class(
        text_config=TEXT | {"vocab_size": len(tokenizer), "rope_parameters": rope | text.pop("rope", {})} | text,
        vision_config=QWEN_TOWER | {"num_position_embeddings": 16, "initializer_range": 0.3} | tower,
        **{f"{name}_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in QWEN_MARKS.items()},
    )
    return config, processor


def _qwen3_vl():
    return _qwen(transformers.Qwen3VLConfig, {}, {"deepstack_visual_indexes": [0]}, "qwen3_vl")


def _qwen3_5():
    """With a recurrent layer before the one that attends, and the 9B's template, which thinks unless told not to."""
    recurrent = {f"linear_{kind}_head_dim": 8 for kind in ("key", "value")}
    recurrent |= {f"linear_num_{kind}_heads": 2 for kind in ("key", "value")}
    text = recurrent | {"layer_types": ["linear_attention", "full_attention"], "rope": {"partial_rotary_factor": 1.0}}
    config, processor = _qwen(transformers.Qwen3_5Config, text, {}, "qwen3_5_think")
    config.text_config.eos_token_id = processor.tokenizer.pad_token_id  # and not the token that ends a turn
    return config, processor


def _gemma3():
    """It takes no video, its turns don't end as its texts do, and one layer sees only a window."""
    marks = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    special = ["<pad>", "<eos>", "<bos>", "<start_of_turn>", "<end_of_turn>"]
    tokenizer = _tokenizer(special, marks, pad_token="<pad>", bos_token="<bos>", eos_token="<eos>")
    pictures = transformers.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 24}
    config = transformers.Gemma3Config(
        text_config=TEXT | layers | {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id},
        vision_config=TOWER | {"image_size": 32, "patch_size": 8},
        eos_token_id=tokenizer.convert_tokens_to_ids(["<eos>", "<end_of_turn>"]),
        mm_tokens_per_image=4,
        tie_word_embeddings=False,
        initializer_range=0.3,
        **{f"{name}_index": tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()},
    )
    return config, transformers.Gemma3Processor(pictures, tokenizer, chat_template("gemma3"), image_seq_length=4)


FAMILIES = {"smolvlm": _smolvlm, "qwen3_5": _qwen3_5, "qwen3_vl": _qwen3_vl, "gemma3": _gemma3}


def real_size_config(size):
    """Qwen3.5-2B's or -9B's dimensions, with the toy tokenizer's marks. Those not given are transformers' defaults."""
    text, tower = {}, {"out_hidden_size": 4096}
    if size == "medium":
        text = {"hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24, "num_attention_heads": 8}
        text |= {"num_key_value_heads": 2, "linear_num_value_heads": 16, "tie_word_embeddings": True}
        tower = {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "out_hidden_size": 2048}
    tokenizer = qwen_processor("qwen3_5_nothink").tokenizer
    marks = {f"{name}_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in QWEN_MARKS.items()}
    return transformers.Qwen3_5Config(
        text_config=text, vision_config=tower, tie_word_embeddings=size == "medium", **marks
    )
