"""Of the names that a row gives its video, the one to go by."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.annotations import Annotation

log = logging.getLogger(__name__)

Matcher = Callable[[Iterable[str]], dict[str, str | None]]  # names to ids


def resolve_names(annotations: Sequence[Annotation], match: Matcher, quiet: bool = False) -> Sequence[Annotation]:
    return _by_other_column(_by_place(annotations, match), match, quiet)


def _by_place(annotations: Sequence[Annotation], match: Matcher) -> Sequence[Annotation]:
    """Resolve each name to the file beside its table, unless the name as written matches the same video."""
    placed = {(each.video, each.path) for each in annotations if each.path}
    by_path = match(path for _, path in placed) if placed else {}
    if not any(by_path.values()):
        return annotations
    with suppress(UserError):  # a name that fits two videos
        by_name = match(name for name, _ in placed)
        if all(by_name[name] == by_path[path] for name, path in placed):
            return annotations
    return [each._replace(video=each.path or each.video) for each in annotations]


def _by_other_column(annotations: Sequence[Annotation], match: Matcher, quiet: bool) -> Sequence[Annotation]:
    """Videos are often saved under their id, whatever the address that they were fetched from."""
    pairs = {(each.video, each.other_name) for each in annotations if each.other_name}
    if any(match(name for name, _ in pairs).values()) or not any(match(other for _, other in pairs).values()):
        return annotations
    if not quiet:
        log.warning("No video has a name such as %r, so the column with %r is used instead.", *min(pairs))
    return [each._replace(video=each.other_name or each.video, other_name=None) for each in annotations]
