"""Real architectures at toy sizes, saved as a user's local weights would be."""

import timm
import torch
import transformers
from safetensors.torch import save_file

TINY_TIMM = "test_resnet"
TINY_XCLIP = "local/xclip-tiny"
_TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def save_timm(path, seed=0):
    torch.manual_seed(seed)
    save_file(timm.create_model(TINY_TIMM).state_dict(), path)
    return path


def save_xclip(folder, seed=0):
    torch.manual_seed(seed)
    vision = {"image_size": 32, "patch_size": 16, "num_frames": 4, "mit_hidden_size": 8, "mit_intermediate_size": 8}
    text = {"vocab_size": 10, "bos_token_id": 0, "eos_token_id": 1}
    config = transformers.XCLIPConfig(
        text_config=_TOWER | text, vision_config=_TOWER | vision, projection_dim=8, prompt_layers=1
    )
    transformers.XCLIPModel(config).save_pretrained(folder)
    processor = transformers.VideoMAEImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    processor.save_pretrained(folder)
    return folder


def save_image_classifier(folder):
    torch.manual_seed(0)
    model = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, patch_size=16, **_TOWER))
    model.save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}, image_mean=[0.3] * 3).save_pretrained(folder)
    return model.eval()
