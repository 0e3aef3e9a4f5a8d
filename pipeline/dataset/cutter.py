"""Measuring spans of a folder's videos, and cutting them into a folder that holds nothing but our clips."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from videoprose.common.errors import UsageError, UserError, check_format_version
from videoprose.common.files import read_json, write_json
from videoprose.common.spans import Span
from videoprose.common.video_names import CLIPS_WORK_FOLDER
from videoprose.common.wording import plural
from videoprose.pipeline.dataset.clips import Clip, ClipFolder, clip_name
from videoprose.pipeline.dataset.shapes import Shape, footage_of, plan_clips
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.failures import commonest_reasons
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.inputs.video import Shot, Video
from videoprose.pipeline.migrations.earlier_clips import EarlierClips
from videoprose.pipeline.ops.shots import ShotTask, shots_in, shots_op
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.search import Hit
from videoprose.pipeline.search.library import Library
from videoprose.pipeline.settings.common import CommonSettings

FORMAT_VERSION = 1
WORK, MARKER = CLIPS_WORK_FOLDER, "folder.json"


class Cutter:
    def __init__(self, library: Library, out: Path, config: CommonSettings, executor: Executor) -> None:
        self.out, self.work, self.deadline = out, out / WORK, config.features.decode_deadline
        self.executor, self.run, self._library = executor, Run(executor, retry_failed=True), library
        self.failures: dict[str, str] = {}  # by video
        self._not_at_hand: dict[str, str] = {}

    def videos(self, captions: Sequence[Caption]) -> dict[str, Video]:
        """Find each caption's video. One that has gone has no file, and fails only if it has to be opened."""
        timeless = [each.id for each in captions if each.duration is None]
        if timeless:
            raise UserError(
                f"{timeless[0]!r} was captioned from features, so there is no video to cut. Caption the video files "
                "instead."
            )
        contents = {each.id: str(each.fingerprint) for each in captions}
        found, self._not_at_hand = self._library.available_videos(
            contents, self.work / "probes.jsonl", self.deadline, self.run
        )
        roots = {Path(each.source.root) for each in found.values() if each.source and not each.source.is_remote}
        self.executor.check_nodes(sorted(roots), [self.work])
        gone = (Video(name, contents[name], info=self._library.last_seen(name)) for name in self._not_at_hand)
        return found | {each.id: each for each in gone}

    def measure(self, spans: Mapping[Video, Collection[Span]]) -> dict[str, dict[Span, Shot]]:
        """Measure spans that are on a player's clock. A video that fails, and a span past its end, have no result."""
        tasks = [ShotTask.of_spans(video, of_video) for video, of_video in spans.items()]
        results = self.run.map(shots_op("measures", self.work / "measures.jsonl", self.deadline), tasks)
        self._note(results.failures)
        ordered = {video.id: sorted(set(of_video)) for video, of_video in spans.items()}
        return {
            task.video.id: dict(zip(ordered[task.video.id], shots_in(record), strict=False))
            for task, record in results.done
        }

    def cut(self, clips: Iterable[Clip]) -> ClipFolder:
        """Encode the clips that aren't there yet. No clip is given up that couldn't be made again."""
        folder = ClipFolder(self.run, self.work / "files.jsonl", self.out, self.deadline)
        ordered = sorted(clips, key=lambda clip: (clip.video.id, clip.spec.start, clip.spec.end))
        pending = self.run.pending(folder.op, ordered)
        needed = {*self.failures, *(clip.video.id for clip in pending)}
        held = {record.get("video") for file, record in folder.journal.records.items() if (self.out / file).exists()}
        stuck = {video: self._not_at_hand[video] for video in sorted(self._not_at_hand.keys() & needed & held)}
        if stuck:
            raise UserError(
                f"{self.out} stays as it was: some of its clips must be cut again, and their videos are unavailable. "
                f"Restore the videos, or delete those clips.\n{commonest_reasons(stuck)}"
            )
        folder.set_aside_edited(clip.file for clip in pending)
        results = self.run.map(folder.op, ordered)
        folder.made = {clip.file: record for clip, record in results.done}
        self._note(results.failures)
        warnings = {clip.video.id: record["warning"] for clip, record in results.done if record.get("warning")}
        if warnings:
            log.warning(
                "%s a warning.\n%s", plural(len(warnings), "video has", "videos have"), commonest_reasons(warnings)
            )
        return folder

    def trouble(self) -> str:
        """Say which videos failed, and why. Empty if none did."""
        if not self.failures:
            return ""
        return f"{plural(len(self.failures), 'video')} could not be cut.\n{commonest_reasons(self.failures)}"

    def _note(self, failures: Mapping[str, str]) -> None:
        self.failures |= {video: self._not_at_hand.get(video, reason) for video, reason in failures.items()}


@contextmanager
def open_cutter(library: Library, out: Path, command: str, config: CommonSettings) -> Iterator[Cutter]:
    """Lock `out` for a command, `export` or `search`. It must be empty, or a folder that the same command made."""
    path = out / WORK / MARKER
    marker = read_json(path) if path.exists() else {}
    check_format_version(marker.get("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    has_others = out.exists() and (not out.is_dir() or any(not each.name.startswith(".") for each in out.iterdir()))
    if marker.get("purpose", None if has_others else command) != command:
        raise UsageError(f"{out} holds files that `pipeline {command}` did not write. Name a new or empty folder.")
    with only_run_in(out / WORK), Executor(config) as executor:
        write_json(path, {"format_version": FORMAT_VERSION, "purpose": command})
        yield Cutter(library, out, config, executor)


def cut_hits(library: Library, hits: Sequence[Hit], out: Path, config: CommonSettings) -> tuple[int, str]:
    """Cut the hits of a search, beside those of earlier searches. Returns how many there are, and any trouble."""
    shape = Shape(keeps_bars=True)
    with open_cutter(library, out, "search", config) as cutter:
        captions = (library.folder.catalog.corrected(video) for video in {hit.video for hit in hits})
        videos = cutter.videos([caption for caption in captions if caption])
        spans: dict[Video, list[Span]] = {}
        earlier, clips = EarlierClips(out, shape.sides, shape.rate), []
        for name, span in {(hit.video, (hit.timestamp[0], hit.timestamp[1])) for hit in hits if hit.timestamp}:
            file = f"{clip_name(name, span)}.mp4"
            found = earlier.find(file, videos[name], span)
            if found:
                clips.append(Clip(file, videos[name], *found))
            else:
                spans.setdefault(videos[name], []).append(span)
        for video, shots in cutter.measure(spans).items():
            footage = {
                f"{clip_name(video, span)}.mp4": footage_of(videos[video], span, shot.measures, shape)
                for span, shot in shots.items()
            }
            specs, _ = plan_clips(footage, shape)
            clips += [Clip(file, videos[video], spec) for file, spec in specs.items()]
        return len(cutter.cut(clips).made), cutter.trouble()
