"""The first stage of `caption`: probe the videos, and give each its id in the folder."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from videoprose.common.files import digest
from videoprose.common.wording import plural
from videoprose.extract.imported import ImportedStream
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.stage import StageRun
from videoprose.pipeline.inputs.imported_names import names_in_each
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.importing import import_features
from videoprose.pipeline.ops.probing import probe, probed_videos
from videoprose.pipeline.outputs.video_registry import VideoRegistry
from videoprose.pipeline.settings.common import CommonSettings

PROBES = "probes.jsonl"


def list_videos(config: CommonSettings, addresses: Sequence[str]) -> list[Video]:
    """Return the videos at these addresses, or those of the imported features. It opens none of them."""
    if config.imported_features:
        names = names_in_each([ImportedStream(source) for source in config.imported_features])
        return [Video(video, imported_as=in_each_stream) for video, in_each_stream in names.items()]
    return list(find_videos(addresses, config.video_cache).values())


def probe_new_videos(
    run: Run,
    stage: StageRun,
    config: CommonSettings,
    listed: Sequence[Video],
    assigns_ids: bool,
    recordings: VideoRegistry | None = None,
) -> list[Video]:
    """Return those that can be read. With `assigns_ids`, the folder remembers where each lies, and under which id.

    `recordings` is a live folder's registry, to which the videos are added as recordings.
    """
    registry, as_recordings = recordings or VideoRegistry(stage.folder.parent, config.video_cache), bool(recordings)
    if config.imported_features:
        streams = [ImportedStream(source) for source in config.imported_features]
        videos = import_features(run, stage.folder / "imported.jsonl", listed, streams)
    else:
        listed, videos = _probe_and_name(run, stage, config, listed, registry, as_recordings)
    stage.depends_on(inputs(listed, videos))
    stage.finish(lambda: plural(len(videos), "video"))
    if assigns_ids and not config.imported_features:
        registry.register([*listed, *videos], as_recordings)
    return videos


def inputs(listed: Collection[Video], readable: Collection[Video]) -> dict[str, Any]:
    return {
        "the videos": digest(sorted([video.id, video.fingerprint] for video in readable)),
        "the files": digest({video.id: video.imported_as or video.file for video in listed}),
    }


def _probe_and_name(
    run: Run,
    stage: StageRun,
    config: CommonSettings,
    listed: Sequence[Video],
    registry: VideoRegistry,
    as_recordings: bool,
) -> tuple[list[Video], list[Video]]:
    """Return all of the videos and the readable ones, each under the id that it has in the folder.

    Ids come after probing, since only its content tells a namesake from a copy of one of the folder's videos.
    """
    journal = stage.folder.with_name(PROBES)
    results = probe(run, journal, listed, config.features.decode_deadline)
    probed = {video.id: video for video in probed_videos(results)}
    named = registry.assign_ids({video.id: video for video in listed}, probed, as_recordings)
    ids_by_address = {video.address: video.id for video in named.values()}
    new_ids = {video.id: ids_by_address[video.address] for video in listed}
    stage.failures = {new_ids[name]: reason for name, reason in results.failures.items()}
    readable = [replace(video, id=new_ids[video.id]) for video in probed.values()]
    return list(named.values()), sorted(readable, key=lambda video: video.id)
