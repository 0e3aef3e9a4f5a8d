"""Object detection: the people, vehicles and animals in each segment, and their tracks on a still camera."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from videoprose.common.devices import choose_device
from videoprose.common.errors import UserError, first_line
from videoprose.common.files import digest
from videoprose.common.hub import folder_of, known_revision, portable_name
from videoprose.common.spans import Span
from videoprose.extract.sampling import middles
from videoprose.models.frame_statistics import FrameStatistics
from videoprose.models.objects import still_camera
from videoprose.models.objects.detections import GROUP_OF_LABEL, VEHICLES, Box, Detection
from videoprose.models.objects.findings import SegmentObjects, VideoObjects
from videoprose.models.objects.tracking import SHORTEST_IDLE_SECONDS, Sample, link
from videoprose.models.objects.zones import Zone
from videoprose.models.pretrained.question_forms import form_of
from videoprose.models.segmentation import STILL_SHOT_SECONDS
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.backends.base import Backend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.inputs.zones import read_zones
from videoprose.pipeline.ops.frame_statistics import sampling_of, stored_statistics
from videoprose.pipeline.ops.processing import Frames, segment_op, with_frames
from videoprose.pipeline.ops.segmentation import evenly_sampled, is_clip
from videoprose.pipeline.settings.common import CommonSettings

VERSION = 1  # raised when the same frames would give other detections
FRAMES = 4  # of a segment whose model is shown none
SHORTEST_STAY_SECONDS = 3  # for which someone must keep still to get a sentence for that
EMPTY_RECORDING = (
    "shows no motion and nobody, so it gets no sentence; to describe it anyway, pass --set objects.detect=false"
)


class Look(NamedTuple):
    """A span of a video, with the times of the frames in which objects are detected."""

    segment: Segment
    is_idle: bool = False  # it lies between the video's own segments


class Plan(NamedTuple):
    video: Video
    looks: Sequence[Look]  # in order
    shots: Sequence[Span] = ()  # within which objects are tracked. None unless the camera is still
    is_motionless: bool = False  # nothing moves in all of a long video
    is_edited: bool = False  # it has cuts and is from no still camera, so it is tracked only for the zones


def detect_objects(run: Run, corpus: Corpus, backend: Backend | None) -> Corpus:
    """Add what the detector finds: in every video if that is asked for, and otherwise in those from a still camera.

    On a still camera this also corrects the segments, which were cut by motion alone.
    """
    config = corpus.config
    is_asked = is_asked_for(config, backend)
    if config.objects.detect is False or not (is_asked or backend):
        return corpus
    zones = read_zones(config.objects.zones, config.encoding) if config.objects.zones else []
    segmentation = backend.segmentation if backend else None
    videos = [video for video in corpus.videos if video.info and not video.split]  # `run` scores sentences alone
    plans = [_plan(run, corpus, video, segmentation) for video in videos]
    plans = [plan for plan in plans if plan.shots or is_asked]

    records: dict[Segment, Record] = {}
    unfinished: set[str] = set()
    for is_tracked in (False, True):
        op = _detection_op(corpus, is_tracked, is_asked)
        segments = [look.segment for plan in plans if bool(plan.shots) == is_tracked for look in plan.looks]
        if not is_asked:
            _do_without_if_unavailable(run, op, segments, config.objects.model)
        results = run.map(op, segments)
        records |= results.done
        unfinished |= results.unfinished
        for video, reason in results.failures.items():
            run.warn(video, f"has no objects, since it {reason}")

    objects, segments_of = {}, dict(corpus.segments)
    for plan in plans:
        if all(look.segment in records for look in plan.looks):
            video = plan.video.id
            objects[video] = _objects_of(plan, [records[look.segment] for look in plan.looks], zones)
            if segmentation and _is_empty(plan, objects[video], records) and not config.screen_text.read:
                segments_of[video] = []
                run.warn(video, EMPTY_RECORDING)
            elif segmentation and not segmentation.max_frames:
                stays = _stays(plan, objects[video], segmentation)
                segments_of[video] = sorted([*segments_of[video], *stays], key=lambda segment: segment.start)
    return replace(corpus, segments=segments_of, objects=objects).without(unfinished)


def is_asked_for(config: CommonSettings, backend: Backend | None) -> bool:
    """Say whether every video needs the detector: by a flag, or for a question that the small model can't answer."""
    if config.objects.detect is not None:
        return config.objects.detect
    is_needed = backend is not None and backend.is_small and any(form_of(each).detected for each in config.questions)
    return is_needed or config.objects.zones is not None


def detector_key(config: CommonSettings) -> str:
    settings = config.objects
    return digest([VERSION, portable_name(settings.model), known_revision(settings.model), settings.side])


def check_detector(config: CommonSettings) -> None:
    """Download the detector if need be, and refuse a model that isn't one."""
    load_detector(config.objects.model, config.objects.side, "cpu")


def load_detector(model: str, side: int, device: str) -> still_camera.Detect:
    from videoprose.models.objects.detector import Detector

    return Detector(folder_of(model, "objects.model"), side, choose_device(device))


def detect(
    model: str, side: int, is_tracked: bool, worker: Worker, _: Sequence[Segment], frames: Sequence[Frames]
) -> list[Record]:
    """In a worker: detect the objects in each segment's frames."""
    detector = worker.load(load_detector, model, side, worker.device.name)
    records: list[Record] = []
    for own_frames in frames:
        found = still_camera.detect_upright_or_lying(detector, own_frames) if is_tracked else detector(own_frames)
        rows = [
            [[each.label, each.score, *each.box] for each in some if each.label in GROUP_OF_LABEL] for some in found
        ]
        records.append({"detections": rows, "is_drawn": still_camera.is_drawn(own_frames[0])})
    return records


def _detection_op(corpus: Corpus, is_tracked: bool, is_asked: bool) -> Op[Segment]:
    settings = corpus.config.objects
    op = segment_op(
        "tracks" if is_tracked else "objects",
        corpus.folder / "objects" / f"{digest([detector_key(corpus.config), is_tracked])}.jsonl",
        with_frames(corpus.frame_store, detect, settings.model, settings.side, is_tracked),
        needs=Needs("detector", gpu="per worker", gigabytes=1.5, chunk_size=8, ray_above=400),
        size=lambda segment: len(segment.frame_times),
        fields=frozenset({"detections", "is_drawn"}),
        is_optional=True,
        before_work=lambda _: folder_of(settings.model, "objects.model"),
    )
    if is_asked:  # then it is an error to lack the detector
        return replace(
            op, is_valid=lambda segment, record: "no detector" not in record and op.is_valid(segment, record)
        )
    return op


def _do_without_if_unavailable(run: Run, op: Op[Segment], segments: Sequence[Segment], model: str) -> None:
    """Nobody asked for tracks, so a machine that can't download the detector goes on without them."""
    pending = run.pending(op, segments)
    if not (pending and run.computes):
        return
    try:
        folder_of(model, "objects.model")
    except UserError as error:
        log.warning(
            "The object detector is unavailable, so videos from still cameras get no tracks. --retry-failed tries "
            "again. %s",
            first_line(error),
        )
        failure = {"failure": "needs a detector that can't be downloaded", "no detector": True}
        run.journal(op.journal).add({op.key(segment): failure for segment in pending})
        run.retried.update((op.journal, op.key(segment)) for segment in pending)


def _plan(run: Run, corpus: Corpus, video: Video, segmentation: PretrainedSettings | None) -> Plan:
    """Decide whether a video is tracked, and choose the frames to look at."""
    segments = [_with_frame_times(each) for each in corpus.segments.get(video.id, [Segment(video.unlabelled())])]
    is_cut_by_motion = segmentation is not None and corpus.shots is None and not is_clip(video, segmentation)
    data = stored_statistics(run, corpus, video) if is_cut_by_motion else b""
    statistics, (_, step), duration = FrameStatistics.from_bytes(data), sampling_of(video), video.duration or 0
    spans = [segment.span for segment in segments]
    shots = still_camera.still_shots(statistics, step, sum(end - start for start, end in spans)) if data else []
    is_edited = False
    if corpus.config.objects.zones and not shots:  # whoever draws zones says that the camera is still, between cuts
        shots = still_camera.all_shots(statistics, step) if data else [(0, duration)]
        is_edited = len(shots) > 1 and not still_camera.still_shots(statistics, step, event_seconds=0)
    overlap = any(first[1] > second[0] for first, second in pairwise(spans))  # as a user's own spans may
    if overlap or not (shots and segments):
        return Plan(video, list(map(Look, segments)))

    looks, seconds_in_motion = [], 0.0
    for segment, (start, end) in zip(segments, spans, strict=True):
        moving = still_camera.moving_seconds(statistics, step, (start, end)) if data else end - start
        times = still_camera.tracking_times((start, end), segment.frame_times, moving)
        looks.append(Look(replace(segment, frame_times=times)))
        seconds_in_motion += moving
    if data:
        for (_, start), (end, _) in pairwise([(0, 0), *spans, (duration, duration)]):
            if end - start >= SHORTEST_IDLE_SECONDS:
                looks.append(Look(Segment(video.unlabelled(), start, end, middles(start, end, 1)), is_idle=True))
    is_motionless = duration > STILL_SHOT_SECONDS and len(segments) == 1 and seconds_in_motion < 1
    return Plan(video, sorted(looks, key=lambda look: look.segment.start), shots, is_motionless, is_edited)


def _objects_of(plan: Plan, records: Sequence[Record], zones: Sequence[Zone]) -> VideoObjects:
    frames = {
        look.segment.span: [
            [Detection(label, score, Box(*box)) for label, score, *box in frame] for frame in record["detections"]
        ]
        for look, record in zip(plan.looks, records, strict=True)
    }
    times = {look.segment.span: look.segment.frame_times for look in plan.looks}
    frame_times = [time for span in frames for time in times[span]]
    if not plan.shots:
        return VideoObjects({span: SegmentObjects(each) for span, each in frames.items()}, frame_times=frame_times)
    shot_starts, samples_by_shot = [start for start, _ in plan.shots], defaultdict(list)
    for segment, is_idle in plan.looks:
        start, end = segment.span
        edges = [start, *(sum(pair) / 2 for pair in pairwise(segment.frame_times)), end]
        for time, span, detections in zip(segment.frame_times, pairwise(edges), frames[start, end], strict=True):
            samples_by_shot[bisect_right(shot_starts, time)].append(Sample(*span, detections, is_idle))
    tracks = [track for samples in samples_by_shot.values() for track in link(samples)]
    info = plan.video.info
    assert info
    objects = VideoObjects.tracked(frames, tracks, [zone.in_shares(info.width, info.height) for zone in zones])
    objects = objects._replace(frame_times=frame_times)
    return objects._replace(tracks=None) if plan.is_edited else objects  # at a cut, nobody comes or goes


def _stays(plan: Plan, objects: VideoObjects, segmentation: PretrainedSettings) -> list[Segment]:
    """Return a segment for each idle span in which a person or an animal is still there."""
    idle = (look.segment.span for look in plan.looks if look.is_idle)
    return [
        evenly_sampled(plan.video, start, end, segmentation)
        for start, end in idle
        if end - start >= SHORTEST_STAY_SECONDS and _is_occupied(objects.segments[start, end])
    ]


def _is_empty(plan: Plan, objects: VideoObjects, records: dict[Segment, Record]) -> bool:
    """Say whether a camera has recorded nothing but its view. A slide that stays is worth a sentence."""
    if not plan.is_motionless or any(records[look.segment]["is_drawn"] for look in plan.looks if not look.is_idle):
        return False
    return not any(map(_is_occupied, objects.segments.values()))


def _is_occupied(objects: SegmentObjects) -> bool:
    return any(GROUP_OF_LABEL[each.detection.label] != VEHICLES for each in objects.positions or ())


def _with_frame_times(segment: Segment) -> Segment:
    start, end = segment.span
    return replace(segment, end=end, frame_times=segment.frame_times or middles(start, end, FRAMES))
