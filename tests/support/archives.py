"""A folder of captions whose videos are walls of colour, and a tiny SigLIP that has learnt the colours' names."""

from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from support.projects import COLOURS
from support.saving import built_once
from videoprose.pipeline.inputs.video import fingerprint
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder
from videoprose.pipeline.settings.last_run import LastRun

MARKUP = '</script><img src=x onerror="document.title=1">{token} &amp; \' OR 1=1'
# No sentence names a colour, so only the pictures can tell.
VIDEOS = {
    "hall": ("red", ["A door opens.", "A shadow crosses the floor."], (0.9, 0.2)),
    "trips/lawn #1": ("green", ["A dog barks at a shadow.", "It lies down."], (0.5, 0.7)),
    "sea": ("blue", ["Waves break.", MARKUP], (0.1, 0.8)),
}
SPEECH = {"sea": (("Welcome to Zanzibar", 2.2, 3.5),)}
SECONDS, RATE = 4, 10


def wall(colour):
    return np.full((96, 128, 3), COLOURS[colour], np.uint8)


@built_once
def save_siglip(folder):
    torch.manual_seed(0)
    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(["?", "_", *COLOURS])}, unk_token="?"))
    words.normalizer, words.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="_")
    processor = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = {"vocab_size": 5, "max_position_embeddings": 4, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.SiglipConfig(text_config=tower | text, vision_config=tower | {"image_size": 32})
    model = transformers.SiglipModel(config)
    tokens = tokenizer([*COLOURS, "?", "? ?"], padding="max_length", max_length=4, return_tensors="pt")["input_ids"]
    pixels = processor(list(map(wall, COLOURS)), return_tensors="pt")["pixel_values"]
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        output = model(input_ids=tokens, pixel_values=pixels)
        optimizer.zero_grad()
        (output.image_embeds @ output.text_embeds.T - torch.eye(3, 5)).square().sum().backward()
        optimizer.step()
    for part in (model, tokenizer, processor):
        part.save_pretrained(folder)
    return folder


@dataclass
class Captioned:
    root: Path

    @property
    def out(self):
        return self.root / "captions"

    def caption(self, video, sentences, confidences=(), suffix="mp4"):
        file = f"{video}.{suffix}"
        blank = Caption(video, (), SECONDS, 0, "toy", file, fingerprint(self.root / "videos" / file), SPEECH.get(video))
        return blank.with_sentences(sentences, confidences=confidences)

    def usual(self):
        return [self.caption(video, *said) for video, (_, *said) in VIDEOS.items()]

    def add_video(self, file, *colours, codec="libx264", seconds=SECONDS):
        """Each colour fills an equal part. The title makes its content its own."""
        path = self.root / "videos" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path), "w") as container:
            container.metadata["title"] = ascii(file)
            stream = container.add_stream(codec, RATE, width=128, height=96)
            frames = RATE * seconds
            for number in range(frames):
                pixels = wall(colours[number * len(colours) // frames])
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            container.mux(stream.encode())

    def publish(self, captions):
        LastRun(videos=[str(self.root / "videos")]).write(self.out / WORK_FOLDER)
        CaptionFolder(self.out).write(captions, prune=True)


def make_captioned(root):
    folder = Captioned(root)
    for video, (colour, *_) in VIDEOS.items():
        folder.add_video(f"{video}.mp4", colour)
    folder.publish(folder.usual())
    save_siglip(root / "siglip")
    return folder
