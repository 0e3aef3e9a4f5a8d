"""A folder of the first two releases: its last_run.json has format 1, or it has none. The new one is written last."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import digest, read_json, write_json
from videoprose.common.hub import cached_revisions, folder_digest, known_revision
from videoprose.common.settings import flatten, nest
from videoprose.common.telemetry import is_telemetry
from videoprose.common.wording import plural
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.run import REDO, Run
from videoprose.pipeline.engine.stage import MARKER, read_marker
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.sources import is_url, source_at
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.migrations import first_release_probes, old_keys, served_answers
from videoprose.pipeline.ops.probing import probe, probed_videos
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder
from videoprose.pipeline.outputs.report_page import reword
from videoprose.pipeline.outputs.video_registry import VideoRegistry
from videoprose.pipeline.outputs.writers import REPORT
from videoprose.pipeline.settings import last_run
from videoprose.pipeline.settings.last_run import INPUT_KEYS, LastRun
from videoprose.pipeline.settings.layers import build_config, default_paths
from videoprose.pipeline.settings.model_choice import TrainedModel
from videoprose.pipeline.settings.tree import Config

PROBES, BUNDLE, DESCRIPTION = "probes.jsonl", "model", "model.json"


def migrate(folder: Path) -> None:
    of_run = folder.name != WORK_FOLDER
    features = folder / ("02_features" if of_run else "features")
    captions = folder / ("05_captions" if of_run else "captions")
    exports = CaptionFolder(captions if of_run else folder.parent, of_run)
    if (folder / last_run.FILE).exists():
        last = _migrate_settings(folder, captions, of_run)
    else:
        last = _of_first_captions(exports)
    marker = read_marker(folder / "01_raw_videos")
    if marker:  # a manifest of the first release has no times
        inputs = {"the events": digest({})} | marker["inputs"]
        write_json(folder / "01_raw_videos" / MARKER, marker | {"inputs": inputs})
    if not of_run:
        _note_places(exports, last)
    first_release_probes.mark_if_old(folder)
    _forget_telemetry(features)
    for looked_at in features.glob("tokens/*/*-*.jsonl"):  # a fine-tuning's segments, decoded if it is trained again
        seen: dict[str, Record] = {key: {} for key, record in Journal(looked_at).records.items() if "tokens" in record}
        Journal(features / "decoded.jsonl").add(seen)
    _drop_telemetry(exports)
    for copy in (folder if of_run else folder.parent).glob(".cache/videoprose-cached-*"):  # of a bucket's videos
        copy.unlink()
    last.with_earlier_defaults().write(folder)


def _migrate_settings(folder: Path, captions: Path, of_run: bool) -> LastRun:
    """Return the settings that the user chose. Format 1 doesn't tell those from a bundle's or a model's own."""
    whole = LastRun.read(folder)
    stored = nest(read_json(folder / last_run.FILE).get("settings", {}))
    served, settings = old_keys.SERVED_DEFAULTS | stored.get("served", {}), dict(whole.settings)
    if stored.get("model") == "vlm":
        local = old_keys.LOCAL_DEFAULTS | nest(settings).get("pretrained", {})  # with an absolute path for a folder
        revision = _revision_used(local, folder, captions)
        if revision != _usual_revision(local):
            settings["pretrained.revision"] = revision
        key = old_keys.local_model_key(local, revision)
        if local["prompt"] != old_keys.LOCAL_PROMPT and not _is_tuned(folder):
            key["answers"] = "whole"
        _complete_key({"pretrained": key}, captions)
    elif stored.get("model") == "served":
        _complete_key({"served": old_keys.served_model_key(served)}, captions)
    served_answers.record_server(served, folder)
    config = build_config(settings, {"served.endpoint": served.get("endpoint")})
    return _of_run(config, folder) if of_run else _of_captions(config, whole, folder)


def _of_run(config: Config, folder: Path) -> LastRun:
    """Rebuild a run's remembered settings.

    It isn't known which settings were flags, so any that a file gives now wins.
    """
    last, usual = LastRun.of(config), last_run.portable(default_paths(folder.resolve().parent), folder)
    given = last_run.portable(last.inputs, folder)
    chosen = {key: last.inputs[key] for key in INPUT_KEYS if given[key] and given[key] != usual.get(key)}
    return replace(last, settings=last.settings | chosen)


def _of_captions(config: Config, whole: LastRun, work: Path) -> LastRun:
    as_trained = {}
    if (work / BUNDLE / DESCRIPTION).is_file():
        with suppress(UserError):
            as_trained = TrainedModel.read(work / BUNDLE).settings
    return LastRun(last_run.chosen_in(config, as_trained), config.endpoint, videos=whole.videos)


def _note_places(exports: CaptionFolder, last: LastRun) -> None:
    """Record where each video lies.

    A video that can't be found is placed where there is none, which keeps a namesake from taking its id.
    """
    nowhere, listed = source_at(exports.work), exports.captions().values()
    videos = {
        each.id: Video(each.id, each.fingerprint or "", file=each.file or each.id, source=nowhere) for each in listed
    }
    with suppress(UserError):
        found = find_videos([each for each in last.videos if is_url(each) or os.path.lexists(each)])
        videos |= {each.id: each for each in probed_videos(probe(Run(None), exports.work / PROBES, found.values(), 0))}
    VideoRegistry(exports.work).register(videos.values())


def _of_first_captions(exports: CaptionFolder) -> LastRun:
    """Rebuild the record of a caption folder of the first release.

    It kept no settings, and no record of where the videos were, so only its model and its progress can be told.
    """
    work, model = exports.work, next((each.model for each in exports.captions().values()), "")
    probed = {record.get("fingerprint") for record in Journal(work / PROBES).records.values()} - {None}

    def state(pattern: str) -> list[str]:
        latest = max(work.glob(pattern), key=os.path.getmtime, default=None)
        done = min(len(Journal(latest).records), len(probed)) if latest else 0
        return ["done" if done == len(probed) else "partial", plural(done, "video")] if done else ["not started"]

    states = {
        "raw_videos": ["done", plural(len(probed), "video")],
        "features": state("features/journals/*.jsonl"),
        "captions": state("captions/*.jsonl"),
        "report": ["done" if (exports.path / "report.html").exists() else "not started"],
    }
    named = {"model": model.lower()} if model in ("SFG", "SGN") else {"pretrained.model": model} if "/" in model else {}
    return LastRun(named, states=states)


def _usual_revision(settings: old_keys.Settings) -> str | None:
    model = settings["model"]
    return folder_digest(Path(model)) if Path(model).is_dir() else settings["revision"] or known_revision(model)


def _revision_used(settings: old_keys.Settings, folder: Path, captions: Path) -> str | None:
    """Find the model revision that wrote the captions.

    A hub model's name meant whatever the cache had, where it now means the pinned commit.
    """
    usual = _usual_revision(settings)
    if settings["revision"] or Path(settings["model"]).is_dir():
        return usual
    trained: str | None = (read_marker(folder / "04_train") or {"inputs": {}})["inputs"].get("pretrained.revision")
    if trained:
        return trained
    for revision in (usual, *cached_revisions(settings["model"])):
        if (captions / old_keys.local_captions_journal(settings, revision, None)).exists():
            return revision
    return usual


def _is_tuned(folder: Path) -> bool:
    descriptions = (folder / "04_train" / BUNDLE / DESCRIPTION, folder / BUNDLE / DESCRIPTION)
    return any(read_json(path)["training"].get("epochs") for path in descriptions if path.is_file())


def _complete_key(settings: dict[str, Any], captions: Path) -> None:
    """Add a vision-language model's settings to the key of the captions stage, which lacked them."""
    marker = read_marker(captions)
    if marker is None:
        return
    inputs = flatten(settings) | marker["inputs"]
    old, new = (captions / "runs" / digest(each) for each in (marker["inputs"], inputs))
    if old.exists() and not new.exists():
        write_json(old / MARKER, marker | {"inputs": inputs})
        old.rename(new)
    write_json(captions / MARKER, marker | {"inputs": inputs})


def _forget_telemetry(features: Path) -> None:
    """Mark for redoing the transcripts in which a drone's readings were taken for speech."""
    for journal in map(Journal, features.glob("speech/*.jsonl")):
        cues = {key: [cue[0] for cue in record.get("cues", ())] for key, record in journal.records.items()}
        wrong = {key: REDO for key, texts in cues.items() if is_telemetry(texts)}
        if wrong:
            journal.add(wrong)


def _drop_telemetry(exports: CaptionFolder) -> None:
    said = (exports.catalog.predicted(each.id) for each in exports.catalog.captions() if each.speech)
    drones = [replace(each, speech=()) for each in said if each and is_telemetry([cue[0] for cue in each.speech or ()])]
    if drones:
        exports.write(drones)
        for page in (exports.path / REPORT, exports.work / "report" / REPORT):
            reword(page, list(filter(None, (exports.catalog.corrected(each.id) for each in drones))))
