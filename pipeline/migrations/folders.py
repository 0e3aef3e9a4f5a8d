"""A folder whose last_run.json has format 1, or which has none. The new one is written last."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.common.files import digest, read_json, write_json
from videoprose.common.hub import cached_revisions
from videoprose.common.settings import flatten
from videoprose.common.telemetry import is_telemetry
from videoprose.models.bundle import DESCRIPTION
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.stage import MARK, read_mark
from videoprose.pipeline.engine.step import REDO
from videoprose.pipeline.families import family_named
from videoprose.pipeline.families.base import BUNDLE
from videoprose.pipeline.families.served import Served
from videoprose.pipeline.families.vlm import VisionLanguage
from videoprose.pipeline.families.vlm_steps import DECODED
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.sources import is_url, source_at
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.migrations import probes, served_answers
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER, CaptionFolder
from videoprose.pipeline.outputs.places import Places
from videoprose.pipeline.outputs.report_page import reword
from videoprose.pipeline.outputs.writers import REPORT
from videoprose.pipeline.settings import last_run
from videoprose.pipeline.settings.last_run import INPUT_KEYS, LastRun
from videoprose.pipeline.settings.layers import build_config, default_paths
from videoprose.pipeline.settings.model_choice import Trained
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.stages.probing import Probing
from videoprose.pipeline.stages.raw_videos import PROBES


def migrate(folder: Path) -> None:
    of_run = folder.name != WORK_FOLDER
    features, captions = (
        folder / name for name in (("02_features", "05_captions") if of_run else ("features", "captions"))
    )
    exports = CaptionFolder(captions if of_run else folder.parent, of_run)
    if (folder / last_run.FILE).exists():
        whole = LastRun.read(folder)  # every setting, chosen or not
        endpoint = read_json(folder / last_run.FILE).get("settings", {}).get("served.endpoint")
        config = build_config(whole.settings, {"served.endpoint": endpoint})
        config = _at_its_revision(config, folder, captions)
        last = _of_run(config, folder) if of_run else _of_captions(config, whole, folder)
        served_answers.note_server(Served(config), folder)
        _complete_key(config, captions, of_run)
    else:
        last = _of_first_captions(exports)
    if mark := read_mark(folder / "01_raw_videos"):  # a manifest of the first release has no times
        write_json(folder / "01_raw_videos" / MARK, mark | {"inputs": {"the events": digest({})} | mark["inputs"]})
    if not of_run:
        _note_places(exports, last)
    probes.note_if_old(folder)
    _forget_telemetry(features)
    for looked_at in features.glob("tokens/*/*-*.jsonl"):  # a fine-tuning's segments, decoded if it is trained again
        seen: dict[str, Record] = {key: {} for key, record in Journal(looked_at).records.items() if "tokens" in record}
        Journal(features / DECODED).add(seen)
    _drop_telemetry(exports)
    for copy in (folder if of_run else folder.parent).glob(".cache/videoprose-cached-*"):  # of a bucket's videos
        copy.unlink()
    last.write(folder)


def _of_run(config: Config, folder: Path) -> LastRun:
    """It isn't known which settings were flags, so any that a file gives now wins."""
    last, usual = LastRun.of(config), last_run.portable(default_paths(folder.resolve().parent), folder)
    given = last_run.portable(last.inputs, folder)
    chosen = {key: last.inputs[key] for key in INPUT_KEYS if given[key] and given[key] != usual.get(key)}
    return replace(last, settings=last.settings | chosen)


def _of_captions(config: Config, whole: LastRun, work: Path) -> LastRun:
    as_trained = {}
    if (work / BUNDLE / DESCRIPTION).is_file():
        with suppress(UserError):
            as_trained = Trained.read(work / BUNDLE).settings
    return LastRun(last_run.chosen_in(config, as_trained), config.endpoint, videos=whole.videos)


def _note_places(exports: CaptionFolder, last: LastRun) -> None:
    """A video that can't be found is placed where there is none, which keeps a namesake from taking its id."""
    nowhere, listed = source_at(exports.work), exports.captions().values()
    videos = {
        each.id: Video(each.id, each.fingerprint or "", file=each.file or each.id, source=nowhere) for each in listed
    }
    with suppress(UserError):
        found = find_videos([each for each in last.videos if is_url(each) or os.path.lexists(each)])
        videos |= {each.id: each for each in Probing(exports.work / PROBES, found, 0).videos()}
    Places(exports.work).note(videos.values())


def _of_first_captions(exports: CaptionFolder) -> LastRun:
    """It kept no settings, and no record of where the videos were, so only its model and its progress can be told."""
    work, model = exports.work, next((each.model for each in exports.captions().values()), "")
    probed = {record.get("fingerprint") for record in Journal(work / PROBES).records.values()} - {None}

    def state(pattern: str) -> list[str]:
        latest = max(work.glob(pattern), key=os.path.getmtime, default=None)
        done = min(len(Journal(latest).records), len(probed)) if latest else 0
        return ["done" if done == len(probed) else "partial", f"{done} videos"] if done else ["not started"]

    states = {
        "raw_videos": ["done", f"{len(probed)} videos"],
        "features": state("features/journals/*.jsonl"),
        "captions": state("captions/*.jsonl"),
        "report": ["done" if (exports.path / "report.html").exists() else "not started"],
    }
    named = {"model": model.lower()} if model in ("SFG", "SGN") else {"pretrained.model": model} if "/" in model else {}
    return LastRun(named, states=states)


def _at_its_revision(config: Config, folder: Path, captions: Path) -> Config:
    """A hub model's name meant whatever the cache had, where it now means the pinned commit."""
    own = VisionLanguage(config).own
    if config.model != "vlm" or own.revision or Path(own.model).is_dir():
        return config

    def at(revision: str | None) -> Config:
        return config.model_copy(update={"pretrained": own.model_copy(update={"revision": revision})})

    trained = (read_mark(folder / "04_train") or {"inputs": {}})["inputs"].get("pretrained.revision")
    for revision in (None, trained, *cached_revisions(own.model)):
        family = VisionLanguage(at(revision))
        is_used = (captions / f"{digest(family.caption_inputs(None))}.jsonl").exists()
        if is_used or (trained and family.revision == trained):
            return at(revision)
    return config


def _complete_key(config: Config, captions: Path, of_run: bool) -> None:
    """The stage's key lacked the settings of a model that needs no bundle, other than those of its segments."""
    family = family_named(config.model)(config)
    if family.needs_bundle or (mark := read_mark(captions)) is None:
        return
    bundle = captions.with_name("04_train") / BUNDLE if of_run else captions.with_name(BUNDLE)
    own = family.caption_inputs(bundle if (bundle / DESCRIPTION).is_file() else None)[family.group]
    inputs = flatten({family.group: own}) | mark["inputs"]
    old, new = (captions / "runs" / digest(each) for each in (mark["inputs"], inputs))
    if old.exists() and not new.exists():
        write_json(old / MARK, mark | {"inputs": inputs})
        old.rename(new)
    write_json(captions / MARK, mark | {"inputs": inputs})


def _forget_telemetry(features: Path) -> None:
    """A drone's readings were taken for speech."""
    for journal in map(Journal, features.glob("speech/*.jsonl")):
        cues = {key: [cue[0] for cue in record.get("cues", ())] for key, record in journal.records.items()}
        if wrong := {key: REDO for key, texts in cues.items() if is_telemetry(texts)}:
            journal.add(wrong)


def _drop_telemetry(exports: CaptionFolder) -> None:
    said = (exports.catalog.said(each.id) for each in exports.catalog.captions() if each.speech)
    if drones := [
        replace(each, speech=()) for each in said if each and is_telemetry([cue[0] for cue in each.speech or ()])
    ]:
        exports.write(drones)
        for page in (exports.path / REPORT, exports.work / "report" / REPORT):
            reword(page, [shown for each in drones if (shown := exports.catalog.shown(each.id))])
