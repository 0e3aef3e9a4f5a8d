"""A folder that clips are cut into. It holds nothing but ours, unless its user has added to it since."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from videoprose.common.errors import UsageError, UserError, check_format_version
from videoprose.common.files import read_json, write_json
from videoprose.common.video_names import CLIPS_WORK_FOLDER
from videoprose.pipeline.dataset.clips import Clip, ClipFolder, Shape
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.failures import commonest_reasons
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.search import Hit
from videoprose.pipeline.search.library import Library
from videoprose.pipeline.settings.common import CommonSettings

FORMAT_VERSION = 1
WORK, MARK = CLIPS_WORK_FOLDER, "folder.json"


class Cutter:
    def __init__(self, library: Library, out: Path, config: CommonSettings, executor: Executor) -> None:
        self.out, self.work, self.deadline = out, out / WORK, config.features.decode_deadline
        self.executor, self.run, self._library = executor, Run(executor, retry_failed=True), library
        self.failures: dict[str, str] = {}  # by video
        self._not_at_hand: dict[str, str] = {}

    def videos(self, captions: Sequence[Caption]) -> dict[str, Video]:
        """One that isn't at hand has no file, and fails only if something has yet to be made of it."""
        if timeless := [each.id for each in captions if each.duration is None]:
            raise UserError(
                f"{timeless[0]!r} was captioned from features, so there is no video to cut. Caption videos."
            )
        contents = {each.id: str(each.fingerprint) for each in captions}
        found, self._not_at_hand = self._library.available_videos(
            contents, self.work / "probes.jsonl", self.deadline, self.run
        )
        roots = {Path(each.source.root) for each in found.values() if each.source and not each.source.is_remote}
        self.executor.check_nodes(sorted(roots), [self.work])
        gone = (Video(name, contents[name], info=self._library.last_seen(name)) for name in self._not_at_hand)
        return found | {each.id: each for each in gone}

    def cut(self, clips: Mapping[str, Clip], shape: Shape) -> ClipFolder:
        """By their files inside the folder. No clip is given up that couldn't be made again."""
        folder = ClipFolder(self.run, self.work / "files.jsonl", self.out, shape, self.deadline)
        ordered = sorted(clips.items(), key=lambda placed: (placed[1].video.id, placed[1].start, placed[1].end))
        pending = dict(self.run.pending(folder.op, ordered))
        wanted = {*self.failures, *(clip.video.id for clip in pending.values())}
        held = {record.get("video") for name, record in folder.journal.records.items() if (self.out / name).exists()}
        if stuck := {video: self._not_at_hand[video] for video in sorted(self._not_at_hand.keys() & wanted & held)}:
            raise UserError(
                f"{self.out} stays as it was, since clips in it would have to be cut again from videos that can't be "
                f"had. Or delete those clips.\n{commonest_reasons(stuck)}"
            )
        folder.set_aside_edited(pending)
        results = self.run.map(folder.op, ordered)
        folder.made = {name: record for (name, _), record in results.done}
        self.note(results.failures)
        return folder

    def note(self, failures: Mapping[str, str]) -> None:
        self.failures |= {video: self._not_at_hand.get(video, reason) for video, reason in failures.items()}

    def trouble(self) -> str:
        return (
            f"{len(self.failures)} videos could not be cut.\n{commonest_reasons(self.failures)}"
            if self.failures
            else ""
        )


@contextmanager
def cutting(library: Library, out: Path, purpose: str, config: CommonSettings) -> Iterator[Cutter]:
    mark = read_json(path) if (path := out / WORK / MARK).exists() else {}
    check_format_version(mark.get("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    has_others = out.exists() and (not out.is_dir() or any(not each.name.startswith(".") for each in out.iterdir()))
    if mark.get("purpose", None if has_others else purpose) != purpose:
        raise UsageError(f"{out} holds files that `pipeline {purpose}` did not write. Name a new or empty folder.")
    with only_run_in(out / WORK), Executor(config) as executor:
        write_json(path, {"format_version": FORMAT_VERSION, "purpose": purpose})
        yield Cutter(library, out, config, executor)


def cut_hits(library: Library, hits: Sequence[Hit], out: Path, config: CommonSettings) -> tuple[int, str]:
    """They join those of earlier searches. Returns how many there are, and any trouble."""
    with cutting(library, out, "search", config) as cutter:
        videos = cutter.videos(list(filter(None, map(library.folder.catalog.corrected, {hit.video for hit in hits}))))
        clips = (Clip(videos[hit.video], *hit.timestamp) for hit in hits if hit.timestamp)
        return len(cutter.cut({f"{clip.name}.mp4": clip for clip in clips}, Shape()).made), cutter.trouble()
