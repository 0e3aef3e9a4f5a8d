"""Every setting of a run, as one typed tree: the common ones, and a group for each family of models."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field, create_model
from pydantic.fields import FieldInfo

from videoprose.common.settings import Settings
from videoprose.pipeline.families import MODEL_TYPES
from videoprose.pipeline.settings.common import CommonSettings

MODEL_NAMES = tuple(MODEL_TYPES)
MODEL_DEFAULTS = {name: dict(each.defaults) for name, each in MODEL_TYPES.items() if each.defaults}

_purposes = "; ".join(f"{name} {each.purpose}" for name, each in MODEL_TYPES.items())
_model = Field(CommonSettings().model, description=f"The kind of model: {_purposes}.")
_fields: dict[str, Any] = {"model": (Literal[MODEL_NAMES], _model)}
_fields |= {each.group: (each.settings, each.settings()) for each in MODEL_TYPES.values()}
_FamilySettings: Any = create_model("FamilySettings", __base__=CommonSettings, **_fields)


class Config(_FamilySettings, CommonSettings):
    @property
    def endpoint(self) -> str | None:
        """The server that frames are to go to, if any."""
        return getattr(getattr(self, MODEL_TYPES[self.model].group), "endpoint", None)


def _leaves(group: type[Settings], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in group.model_fields.items():
        if isinstance(field.default, Settings):
            yield from _leaves(type(field.default), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


FIELDS = dict(_leaves(Config))  # by dotted key
