"""Telling the user when files arrive faster than they are captioned, which makes every alert late."""

from collections.abc import Sequence

from videoprose.common.wording import plural
from videoprose.pipeline.engine.console import status_log

FIRST_WARNING_SECONDS = 60


class DelayReporter:
    """Warns when a file has waited a minute for its turn, and again each time that the wait has doubled."""

    def __init__(self) -> None:
        self._reported_seconds = 0.0

    def report(self, waits: Sequence[float]) -> None:
        """`waits` are the seconds for which each new file has been ready."""
        longest = max(waits, default=0)
        if longest >= max(FIRST_WARNING_SECONDS, 2 * self._reported_seconds):
            self._reported_seconds = longest
            status_log.warning(
                "Captions and alerts are %s late, with %s waiting. If that keeps growing, record longer files or only "
                "on motion, or use a GPU or --endpoint.",
                plural(round(longest / 60), "minute"),
                plural(len(waits), "file"),
            )
        elif self._reported_seconds and not waits:
            self._reported_seconds = 0
            status_log.info("Caught up with the new files.")
