"""Any object detector that transformers loads with `AutoModelForObjectDetection`."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import torch
import transformers

from videoprose.common.arrays import Pixels
from videoprose.common.errors import UserError, first_line
from videoprose.common.hub import NO_REMOTE_CODE
from videoprose.models.objects.detections import GROUP_OF_LABEL, LOWEST_SCORE, Box, Detection


class Detector:
    def __init__(self, folder: Path, side: int, device: torch.device) -> None:
        """Load the model. It scales frames to a shorter `side`, unless it takes only one size."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            network, report = transformers.AutoModelForObjectDetection.from_pretrained(
                folder, output_loading_info=True, **NO_REMOTE_CODE
            )
            if report["missing_keys"]:  # transformers would fill them with noise
                raise ValueError(f"it lacks tensors, such as {min(report['missing_keys'])}")
            if GROUP_OF_LABEL.keys().isdisjoint(label.lower() for label in network.config.id2label.values()):
                raise ValueError("none of its labels is one of COCO's, such as person or car")
            self._processor = transformers.AutoImageProcessor.from_pretrained(folder)
        except Exception as error:  # each file format has errors of its own
            raise UserError(
                f"Can't detect objects with {folder}: {first_line(error)}. "
                "Set objects.model to a detector such as facebook/detr-resnet-50."
            ) from error
        self._size = self._processor.size
        if self._size.get("shortest_edge"):
            self._size = {"shortest_edge": side, "longest_edge": 2 * side}
        self._network = network.to(device, _fastest_dtype(network, device), memory_format=torch.channels_last)

    def __call__(self, frames: Sequence[Pixels]) -> list[list[Detection]]:
        """Return each frame's detections."""
        # Padding changes what a detector finds, so only frames of one shape share a batch.
        batches = (list(alike) for _, alike in groupby(frames, key=lambda frame: frame.shape))
        return [detections for batch in batches for detections in self._detect(batch)]

    @torch.inference_mode()
    def _detect(self, frames: list[Pixels]) -> list[list[Detection]]:
        inputs = self._processor(frames, size=self._size, return_tensors="pt", input_data_format="channels_last")
        output = self._network(pixel_values=inputs["pixel_values"].to(self._network.device, self._network.dtype))
        output.logits, output.pred_boxes = output.logits.float(), output.pred_boxes.float()
        names = self._network.config.id2label
        found = []
        for result in self._processor.post_process_object_detection(output, threshold=LOWEST_SCORE):
            rows = zip(result["labels"].tolist(), result["scores"].tolist(), result["boxes"].clamp(0, 1), strict=True)
            found.append(
                [
                    Detection(names[label].lower(), round(score, 3), Box(*(round(edge, 3) for edge in box.tolist())))
                    for label, score, box in rows
                ]
            )
        return found


def _fastest_dtype(network: transformers.PreTrainedModel, device: torch.device) -> torch.dtype:
    """Return bfloat16 where the CPU has instructions for it, since it is then 2.5 times as fast.

    Detectors that look up positions by their coordinates need more digits, so it is only for DETR.
    """
    capabilities = torch.cpu.get_capabilities()
    is_native = device.type == "cpu" and (capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return torch.bfloat16 if is_native and network.config.model_type == "detr" else torch.float32
