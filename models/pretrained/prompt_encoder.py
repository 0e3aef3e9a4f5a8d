"""A conversation as tensors, by the model's own processor and chat template. This is the CPU's share of the work."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers.video_utils import VideoMetadata

from videoprose.common.arrays import Pixels
from videoprose.models.pretrained.model import Conversation
from videoprose.models.pretrained.pictures import shrink_frames, tile_frames

ModelInputs = dict[str, Tensor]  # a batch of one, up to where the answer begins
Tokens = tuple[int, ...]

TICKS_PER_SECOND = 100  # processors take times as frame numbers
_ANSWER = "\N{OBJECT REPLACEMENT CHARACTER}"


class PromptEncoder:
    def __init__(
        self, processor: Any, frames_per_picture: int | None, dtype: torch.dtype, visual_tokens: int | None = None
    ) -> None:
        """With `frames_per_picture`, frames are tiled. Otherwise they are a video, if the model takes one.

        `visual_tokens` is the budget for a conversation's frames, where a model's tokens grow with the pixels.
        """
        self._visual_tokens = visual_tokens
        self._processor, self._frames_per_picture, self._dtype = processor, frames_per_picture, dtype
        self._takes_video = hasattr(processor, "video_processor")
        asked = self._template(Conversation("?"), tokenize=False)
        if self._takes_video:  # a template may pass over what it doesn't know
            blanks = Conversation("?", [np.zeros((64, 64, 3), np.uint8)] * 2, (0, 1))
            self._takes_video = self._template(blanks, tokenize=False) != asked
        answered = self._template(Conversation("?"), _ANSWER, tokenize=False, continue_final_message=False)
        before, _, after = answered.partition(_ANSWER)
        self._gap = before.removeprefix(asked) if before.startswith(asked) else ""  # SmolVLM's answers follow a space
        self._thinking = "<think>" if asked.rstrip().endswith(("<think>", "<thinking>")) else ""
        tokenizer = processor.tokenizer
        marks = (each for each in tokenizer.encode(after, add_special_tokens=False) if self._is_mark(each))
        self.end: int = next(marks, tokenizer.eos_token_id)
        self.padding: int = self.end if tokenizer.pad_token_id is None else tokenizer.pad_token_id

    def prompt(self, conversation: Conversation) -> ModelInputs:
        inputs = self._template(
            conversation, conversation.answer_prefix, tokenize=True, return_dict=True, return_tensors="pt"
        )
        return {name: each for name, each in inputs.to(self._dtype).items() if isinstance(each, Tensor)}

    def encode(self, answer: str) -> Tokens:
        return tuple(self._plain_tokenizer.encode(self._gap + answer, add_special_tokens=False))

    def decode(self, tokens: Tokens) -> str:
        return self._thinking + str(self._processor.tokenizer.decode(tokens, skip_special_tokens=True))

    @cached_property
    def _plain_tokenizer(self) -> Any:
        """A copy of the tokenizer that reads special tokens as plain text. Threads share the original."""
        tokenizer = copy.deepcopy(self._processor.tokenizer)
        tokenizer.split_special_tokens = True
        return tokenizer

    def _is_mark(self, token: int) -> bool:
        tokenizer = self._processor.tokenizer
        return token in tokenizer.added_tokens_decoder and not tokenizer.decode([token], skip_special_tokens=True)

    def _template(self, conversation: Conversation, answer: str = "", **options: Any) -> Any:
        shown, processing = self._shown(conversation)
        messages = [{"role": "user", "content": [*shown, {"type": "text", "text": conversation.text}]}]
        if answer:
            messages.append({"role": "assistant", "content": [{"type": "text", "text": answer}]})
        turn = {"continue_final_message" if answer else "add_generation_prompt": True}
        return self._processor.apply_chat_template(
            messages, enable_thinking=False, processor_kwargs=processing, **turn | options
        )

    def _shown(self, conversation: Conversation) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """Return the frames as parts of a message, and what the processor must be told of them."""
        frames = conversation.frames
        if self._frames_per_picture:
            side = self._processor.image_processor.max_image_size["longest_edge"]
            frames = tile_frames(frames, self._frames_per_picture, side)
        elif self._takes_video and len(frames) > 1:
            seconds = conversation.times[-1] + conversation.times[0]  # frames are the middles of equal parts
            metadata = VideoMetadata(
                total_num_frames=max(len(frames), round(seconds * TICKS_PER_SECOND)),
                fps=TICKS_PER_SECOND,
                duration=seconds,
                frames_indices=[round(time * TICKS_PER_SECOND) for time in conversation.times],
            )
            processing = {"video_metadata": [metadata], "do_sample_frames": False}
            return [{"type": "video", "video": np.stack(self._within_budget(frames, is_video=True))}], processing
        pictures = self._within_budget(frames, is_video=False)
        return [{"type": "image", "image": Image.fromarray(picture)} for picture in pictures], {}

    def _within_budget(self, frames: Sequence[Pixels], is_video: bool) -> Sequence[Pixels]:
        """Scale frames down to the token budget. A processor without a `merge_size` gives each a fixed size anyway."""
        processor = self._processor.video_processor if is_video else self._processor.image_processor
        if not (frames and self._visual_tokens and getattr(processor, "merge_size", None)):
            return frames
        frames_per_step = getattr(processor, "temporal_patch_size", 1) if is_video else 1
        steps = math.ceil(len(frames) / frames_per_step)
        return shrink_frames(frames, max(1, self._visual_tokens // steps), processor.patch_size * processor.merge_size)
