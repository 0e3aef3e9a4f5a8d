"""Warning of a condition that names a camera or a video which the watched folders don't have."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from videoprose.common.errors import examples
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.engine.console import status_log
from videoprose.pipeline.inputs.clock import read_recording
from videoprose.pipeline.outputs.facts import CAMERA_NAME, VIDEO, Facts
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.watch.rules import AlertRule
from videoprose.pipeline.watch.scanning import all_videos


class NameCheck:
    """An unknown name is no error, since that camera may not have recorded anything yet."""

    def __init__(self, rules: Sequence[AlertRule], roots: Sequence[Path], config: Config) -> None:
        self._roots, self._config = roots, config
        conditions = (each for rule in rules for each in rule.conditions())
        self._unchecked = {each.text: each for each in conditions if each.name_pattern and each.comparison == "="}

    def warn_of_unknown_names(self) -> None:
        """Check each name once, as soon as the folders have any video."""
        for text, condition in list(self._unchecked.items()):
            others: set[str] = set()
            for facts in self._names():
                if condition.holds(facts):
                    del self._unchecked[text]
                    break
                others.add(str(facts[condition.name]))
            if others and text in self._unchecked:
                del self._unchecked[text]
                message = "No video so far meets %r, so check its spelling. The folder has %s."
                status_log.warning(message, text, examples(sorted(others), 10))

    def _names(self) -> Iterator[Facts]:
        for root in self._roots:
            for file in all_videos(root, {}) if root.is_dir() else ():
                path = os.path.abspath(root / file)  # noqa: PTH100 - keeps links
                camera = read_recording(path, file, {}, 0, self._config.clock).camera
                yield {VIDEO: strip_video_extension(file), CAMERA_NAME: camera}
