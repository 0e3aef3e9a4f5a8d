"""The parts of a running server, which its routes share."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from videoprose.common.errors import UserError
from videoprose.pipeline.api.access import AllowedFolders
from videoprose.pipeline.api.jobs import JobQueue
from videoprose.pipeline.api.uploads import Uploads
from videoprose.pipeline.api.worker import JobWorker
from videoprose.pipeline.captioner import Captioner
from videoprose.pipeline.inputs.source import Source
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder
from videoprose.pipeline.outputs.catalog import FORMAT, FORMAT_VERSION, Catalog
from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.viewer.session import MissingError, Session


@dataclass(frozen=True)
class ServiceOptions:
    out: Path
    allowed: AllowedFolders
    max_upload_bytes: int
    max_jobs: int
    reset: bool = False


class ConfinedSession(Session):
    """The viewer's session, which plays no video whose file has become a link out of the allowed folders."""

    def __init__(self, index: SearchIndex, config: CommonSettings, allowed: AllowedFolders) -> None:
        super().__init__(index, config)
        self._allowed = allowed

    def file(self, video: str) -> tuple[Source, str]:
        source, name = super().file(video)
        if self._allowed.leads_out(Path(source.address(name))):
            raise MissingError("This video's file is a link that leads outside the allowed folders.")
        return source, name


@dataclass(frozen=True)
class Service:
    options: ServiceOptions
    queue: JobQueue
    uploads: Uploads
    worker: JobWorker
    session: Session

    @property
    def folder(self) -> CaptionFolder:
        return self.session.index.library.folder

    @property
    def catalog(self) -> Catalog:
        return self.folder.catalog


@contextmanager
def open_service(captioner: Captioner, options: ServiceOptions, search_config: CommonSettings) -> Iterator[Service]:
    out, work = options.out, options.out / WORK_FOLDER
    with ExitStack() as stack:
        stack.enter_context(_only_server_in(work))
        uploads = Uploads(out)
        queue = stack.enter_context(closing(JobQueue(work, options.max_jobs)))
        worker = JobWorker(captioner, out, options.reset, queue, uploads.folder, options.allowed)
        stack.enter_context(closing(worker))
        worker.check()
        # With one record, a new folder counts as a folder of captions, and can be searched.
        CaptionFolder(out).catalog.publish({(FORMAT, ""): {"format_version": FORMAT_VERSION}})
        index = SearchIndex(out, cache=search_config.video_cache)
        session = stack.enter_context(closing(ConfinedSession(index, search_config, options.allowed)))
        yield Service(options, queue, uploads, worker, session)


@contextmanager
def _only_server_in(work: Path) -> Iterator[None]:
    lock = FileLock(work / ".serve.lock", timeout=0)
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire()
    except Timeout as error:
        raise UserError(f"Another server has {work.parent}. Stop it, or choose another --out.") from error
    try:
        yield
    finally:
        lock.release()
