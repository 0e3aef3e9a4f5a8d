"""The chores beside captioning: writing corrections to the files, and embedding pictures for search.

Each takes longer in a larger folder, and a steady stream of jobs makes it due all the time. So each rests in
proportion to its last run, which leaves the processor to captioning and search.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from videoprose.common.errors import UserError
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.search.library import MOST_WATCHED
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.viewer.session import Session

SHORTEST_REST, LONGEST_REST = 1.0, 60.0  # seconds
SHARE_OF_TIME = 0.05
SECONDS_TO_FINISH = 20  # at the end. A chore that is cut off resumes at the next start


@contextmanager
def keeping_up(session: Session, config: CommonSettings, indexes_pictures: bool) -> Iterator[None]:
    """Do the chores on other threads, for the length of a `with` block."""
    executor = Executor(config, keeps_models=True)

    def write_edits() -> None:
        session.index.library.folder.take_edits(most_others=MOST_WATCHED)
        session.write_edits()

    indexed_edition = None

    def index_pictures() -> None:
        nonlocal indexed_edition
        edition = session.index.library.folder.catalog.edition
        if edition != indexed_edition:
            session.note = session.index.update_pictures(config, executor=executor)
            indexed_edition = edition

    stopping = threading.Event()
    chores = [write_edits, index_pictures] if indexes_pictures else [write_edits]
    threads = [threading.Thread(target=_repeat, args=[chore, stopping], daemon=True) for chore in chores]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join(SECONDS_TO_FINISH)
        if not any(thread.is_alive() for thread in threads):
            executor.release()


def _repeat(chore: Callable[[], None], stopping: threading.Event) -> None:
    rest = 0.0
    while not stopping.wait(rest):
        started = time.monotonic()
        try:
            chore()
            rest = min(max((time.monotonic() - started) / SHARE_OF_TIME, SHORTEST_REST), LONGEST_REST)
        except (UserError, OSError) as error:
            log.warning("%s", error)
            rest = LONGEST_REST
