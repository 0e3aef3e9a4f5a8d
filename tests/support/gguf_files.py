"""The default model as GGUF files, for llama.cpp and Ollama, whose conda-forge packages have no converter."""

import json

import gguf
from safetensors.numpy import load_file

from videoprose.common.hub import model_folder
from videoprose.models.settings import SIZES

TEXT, VISION, CONNECTOR = "model.text_model.", "model.vision_model.", "model.connector."


def save_gguf(folder):
    """Return the paths of the language model and of its projector, which holds the vision tower."""
    source = model_folder(SIZES["small"], "pretrained.model")
    config, tensors = json.loads((source / "config.json").read_text()), load_file(source / "model.safetensors")
    paths = folder / "model.gguf", folder / "mmproj.gguf"
    _save_language_model(paths[0], source, config["text_config"], tensors)
    _save_projector(paths[1], config, tensors)
    return paths


def _save_language_model(path, source, config, tensors):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    _add_tokenizer(writer, source)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in tensors.items():
        if name.endswith(("q_proj.weight", "k_proj.weight")) and name.startswith(TEXT):
            # transformers rotates a head's two halves, and llama.cpp its neighbouring pairs.
            halves = tensor.reshape(-1, 2, config["head_dim"] // 2, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        if not name.startswith((VISION, CONNECTOR)):
            writer.add_tensor(names.get_name(name.replace(TEXT, "model."), [".weight"]), tensor)
    _write(writer)


def _add_tokenizer(writer, source):
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    added = {each["content"]: each["id"] for each in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | added
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in added else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(ids["<|im_start|>"])
    writer.add_eos_token_id(ids["<end_of_utterance>"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads((source / "chat_template.json").read_text())["chat_template"])


def _save_projector(path, config, tensors):
    """At half the resolution, and without further tiles. conda-forge's llama.cpp is built for the oldest x86 CPUs."""
    vision, layers = config["vision_config"], 12
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_type(gguf.GGUFType.MMPROJ)
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_image_size(vision["image_size"] // 2)
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_feed_forward_length(4 * vision["hidden_size"])
    writer.add_vision_block_count(layers)
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, layers)
    for name, tensor in tensors.items():
        if "position_embedding" in name:
            side = vision["image_size"] // vision["patch_size"]
            tensor = tensor.reshape(side, side, -1)[::2, ::2].reshape(side * side // 4, -1)
        if name.startswith((VISION, CONNECTOR)):
            writer.add_tensor(names.get_name(name, [".weight", ".bias"]), tensor)
    _write(writer)


def _write(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
