"""The folder's fields, as the page offers them for filters and for answers."""

from videoprose.models.pretrained.question_forms import form_of
from videoprose.pipeline.inputs.values import COUNT, SECONDS, SHARE, FieldType, Number, OneOf
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.facts import (
    CAMERA_NAME,
    DUPLICATES,
    OF_EVERY_SENTENCE,
    OF_THE_RECORDING,
    PROBABILITY,
    VIDEO,
    field_type,
    is_computed,
    is_measure,
)
from videoprose.pipeline.viewer.pages import Json

HINTS: dict[FieldType, str] = {SECONDS: "seconds", SHARE: "0 to 1"}


def fields_of(catalog: Catalog) -> list[Json]:
    """List the fields that a condition can name, those that tell most of the content first.

    Each has a `name` and a `kind`: "choice", with its `options`, or "number", "text", "date" or "time".
    """
    columns = catalog.moments.observed_columns()
    observed = [name for name in columns if name not in (DUPLICATES, *OF_THE_RECORDING)]
    observed = [name for name in observed if not name.endswith(PROBABILITY)]
    questions = [name for name in observed if not is_computed(name)]
    counts = [name for name in observed if is_computed(name) and not is_measure(name)]
    own = [f"your {name}" if name in OF_EVERY_SENTENCE else name for name in catalog.own_columns()]
    return [
        *map(_typed_field, [*questions, *counts]),
        *_recording_fields(catalog),
        *({"name": name, "kind": "text"} for name in own),
        *map(_typed_field, ["checked", "confidence", "length", *filter(is_measure, observed)]),
        {"name": VIDEO, "kind": "text", "hint": "lobby/*"},
    ]


def _typed_field(name: str) -> Json:
    kind = field_type(name)
    if isinstance(kind, OneOf):
        return {"name": name, "kind": "choice", "options": kind.values}
    if isinstance(kind, Number) or kind is COUNT:
        return {"name": name, "kind": "number", "hint": HINTS.get(kind, "")}
    options = form_of(name).options
    return {"name": name, "kind": "choice", "options": options} if options else {"name": name, "kind": "text"}


def _recording_fields(catalog: Catalog) -> list[Json]:
    cameras = catalog.moments.cameras()
    fields: list[Json] = [{"name": CAMERA_NAME, "kind": "choice", "options": cameras}] if cameras else []
    if catalog.moments.has_clock_times():
        fields += [{"name": "date", "kind": "date"}, {"name": "time", "kind": "time"}]
    return fields
