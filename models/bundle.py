"""A trained captioner as a self-contained folder: model.json, weights.safetensors and decoding.json."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import TypeAdapter, ValidationError

from videoprose.common.errors import UserError, check_format_version, first_line
from videoprose.common.files import digest, read_json, write_json
from videoprose.models.migrations import FORMAT_VERSION, as_in_format, with_durations
from videoprose.models.settings import DecodingSettings

if TYPE_CHECKING:
    import torch

    from videoprose.models.caption_model import CaptionModel

DESCRIPTION, WEIGHTS, DECODING = "model.json", "weights.safetensors", "decoding.json"
REMEDY = "Copy the model's whole folder again, or train again with --force."


def write_decoding(folder: Path, settings: DecodingSettings) -> None:
    """Write decoding.json, unless it already says this. It is a separate file, since it changes without training."""
    with suppress(UserError, TypeError, ValueError):  # missing or damaged
        if DecodingSettings(**read_json(folder / DECODING)) == settings:
            return
    write_json(folder / DECODING, settings.model_dump())


def read_decoding(folder: Path) -> dict[str, Any]:
    """Return the decoding settings that the bundle has, if any."""
    return dict(read_json(folder / DECODING)) if (folder / DECODING).exists() else {}


@dataclass(frozen=True)
class Bundle:
    """What model.json holds. Reading it loads no torch."""

    model: str
    settings: dict[str, Any]
    stream_widths: list[int]
    recipes: list[dict[str, Any]]  # how the features were made; empty if they were imported
    backbone_weights: dict[str, str]  # by stream, where a local backbone lay in training
    training: dict[str, Any]  # for the record only
    weights_checksum: str
    vocabulary: list[str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read model.json, with the settings that an earlier format lacks filled in."""
        if not (folder / DESCRIPTION).is_file():
            raise UserError(
                f"{folder} is not a model bundle (the folder of a trained model): it has no {DESCRIPTION}. `pipeline "
                "run` saves one in artifacts/04_train/model."
            )
        record = read_json(folder / DESCRIPTION)
        version = record.pop("format_version", None) if isinstance(record, dict) else None
        check_format_version(version, FORMAT_VERSION, folder / DESCRIPTION)
        try:
            bundle = TypeAdapter(cls).validate_python(record)
        except ValidationError as error:
            raise damaged_description(folder, error) from error
        training = with_durations(bundle.training, bundle.settings, bundle.recipes)
        return replace(bundle, settings=as_in_format(version, bundle.model, bundle.settings), training=training)

    def write(self, folder: Path, weights: "dict[str, torch.Tensor]") -> None:
        from videoprose.models.tensor_files import save_tensors

        save_tensors(folder / WEIGHTS, weights, {"description": self._digest()})
        write_json(folder / DESCRIPTION, {"format_version": FORMAT_VERSION, **vars(self)})

    def load_weights(self, folder: Path) -> "dict[str, torch.Tensor]":
        """Read the weights, and check that they belong to this description."""
        from videoprose.models.tensor_files import DamagedFileError, checksum, load_tensors

        try:
            weights, note = load_tensors(folder / WEIGHTS)
        except DamagedFileError as error:
            raise UserError(f"{error} {REMEDY}") from error
        if checksum(weights) != self.weights_checksum:
            raise UserError(f"{folder / WEIGHTS} belongs to another model. {REMEDY}")
        if note and note["description"] != self._digest():
            raise UserError(f"{folder / DESCRIPTION} is damaged (it has changed since training). {REMEDY}")
        return weights

    def load_model(self, folder: Path, device: "torch.device") -> "CaptionModel":
        """Build the SFG or SGN with its weights, ready for inference."""
        from videoprose.models.registry import build_model
        from videoprose.models.text.vocabulary import Vocabulary

        weights = self.load_weights(folder)
        try:
            model = build_model(self.model, self.settings, self.stream_widths, len(Vocabulary(self.vocabulary)))
            model.load_state_dict(weights)
        except (KeyError, ValueError, RuntimeError) as error:
            raise UserError(
                f"{folder / DESCRIPTION} doesn't fit its weights ({first_line(error)}). {REMEDY}"
            ) from error
        return model.to(device).eval()

    def _digest(self) -> str:
        """Digest everything that decides the captions. Paths to local backbones are left out, so they may be edited."""
        return digest([self.model, self.settings, self.stream_widths, self.recipes, self.vocabulary])


def damaged_description(folder: Path, error: ValidationError) -> UserError:
    problem = error.errors()[0]
    cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].lower()}"
    return UserError(f"{folder / DESCRIPTION} is damaged ({cause}). {REMEDY}")
