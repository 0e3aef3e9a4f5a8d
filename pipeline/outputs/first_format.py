"""Migrating a folder of captions from format 1. It has no versions, so they are rebuilt from what it does have."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from videoprose.common.errors import UserError
from videoprose.common.files import content_digest, read_json
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.inputs.manifest import read_manifest
from videoprose.pipeline.outputs import corrections, versions, written_files
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.edits import Change
from videoprose.pipeline.outputs.intake import Intake
from videoprose.pipeline.outputs.read_back import Saved
from videoprose.pipeline.outputs.writers import RESULTS, TABLE, WRITERS

ANY_VIDEO = ""


def migrate(path: Path, work: Path, of_run: bool) -> None:
    """Lists its captions, and takes in the edits that wait in its files. The listing is put in place last."""
    listed, begun = work / versions.LISTING, work / f"migrating-{versions.LISTING}"
    if listed.exists() or not (begun.exists() or _is_first_format(path, work, of_run)):
        return
    work.mkdir(exist_ok=True)
    with FileLock(work / ".migration.lock"):
        if listed.exists():
            return
        files, known = written_files.WrittenFiles(path, work), versions.Versions(work / versions.VERSIONS)
        if not begun.exists():
            if not (
                captions := _run_captions(path) if of_run else _folder_captions(path, work, files.is_ours(RESULTS))
            ):
                return
            known.add(captions)
            versions.Listing(begun).update({each.id: each for each in captions}, captions)
        intake = _Intake(files, corrections.Corrections(work / corrections.FILE), known, versions.Listing(begun), {})
        intake.take_files(edited := files.look(WRITERS))
        files.accept(
            {TABLE, *edited} - intake.unread, {TABLE: {"columns": intake.own_columns, "rows": intake.own_rows}}
        )
        begun.rename(listed)


def _is_first_format(path: Path, work: Path, of_run: bool) -> bool:
    notes = Journal(work / written_files.JOURNAL).records.get(TABLE, {})
    return "format_version" not in notes and ((path / "stage.json").exists() if of_run else bool(notes))


class _Intake(Intake):
    """An edited file was left as it was, so it may hold an earlier model's sentences. Those are no edits."""

    @cached_property
    def _written(self) -> "_ModelSentences":
        return _ModelSentences(self._versions.path.parent)

    def _take_sentences(
        self, file: str, saved: Saved, versions: list[versions.Version], base: Caption, changes: list[Change]
    ) -> None:
        kept = []
        for change in changes:
            retimed = {each.text for each in change.removed}
            added = [
                each for each in change.added if each.text in retimed or not self._written.has(base.fingerprint, each)
            ]
            if added or not change.added:
                kept.append(change._replace(added=added))
        super()._take_sentences(file, saved, versions, base, kept)


class _ModelSentences:
    """All that any model wrote for a folder."""

    def __init__(self, work: Path) -> None:
        self._texts: dict[str, set[str]] = defaultdict(set)
        self._records = defaultdict(list)
        for path in work.glob("captions/*.jsonl"):
            for key, record in Journal(path).records.items():
                self._texts[key].update(record.get("sentences", ()))
                self._texts[ANY_VIDEO].update(record.get("said", ()))  # not kept by the video
                self._records[key].append(record)

    def has(self, fingerprint: str | None, sentence: Sentence) -> bool:
        return sentence.text in self._texts[fingerprint or ANY_VIDEO] or sentence.text in self._texts[ANY_VIDEO]

    def captions(self, blank: Caption) -> Iterator[Caption]:
        for record in self._records[blank.fingerprint or ANY_VIDEO]:
            if "stretches" in record:
                stretches = tuple(map(tuple, record["stretches"]))
                yield replace(blank, sentences=tuple(record["sentences"]), stretches=stretches)


def _folder_captions(path: Path, work: Path, untouched: bool) -> list[Caption]:
    """What a caption folder listed, as its model wrote it."""
    written, probes = _ModelSentences(work), defaultdict(list)
    for key, record in reversed(Journal(work / "probes.jsonl").records.items()):
        if record.get("info"):
            file = key.rsplit("|", 2)[0]
            probed = Caption("", duration=record["info"]["duration"], file=file, fingerprint=record["fingerprint"])
            for name in (file, strip_video_extension(file)):
                probes[name].append(probed)
    captions = []
    for video, said in _listed(path / RESULTS).items():
        # A name may have stood for several contents: the one that these sentences were written for.
        blank = max(
            probes[video] or [Caption(video)],
            key=lambda each: sum(written.has(each.fingerprint, sentence) for sentence in said),
        )
        caption = _caption(video, blank, said)
        if not untouched:  # the nearest that a model wrote, or failing that the sentences which are a model's
            unedited = caption.with_sentences([each for each in said if written.has(blank.fingerprint, each)])
            candidates = [*written.captions(caption), replace(unedited, authors=())]
            caption = max(candidates, key=lambda each: len({*each.sentences} & {*unedited.sentences}))
        captions.append(caption)
    return captions


def _run_captions(path: Path) -> list[Caption]:
    """What the run that a captions stage's folder shows wrote, or if that isn't known, what each run did."""
    shown, blanks = None, {}
    with suppress(UserError, KeyError):
        shown = read_json(path / "stage.json")["outputs"][RESULTS]
    with suppress(UserError):
        for each in read_manifest(path.parent / "01_raw_videos/manifest.jsonl"):
            blanks[each.id] = Caption(each.id, duration=each.duration, file=each.file, fingerprint=each.fingerprint)
    runs = list(path.glob(f"runs/*/{RESULTS}"))
    runs = [results for results in runs if content_digest(results) == shown][:1] or runs
    return [
        _caption(video, blanks.get(video, Caption(video)), said) for run in runs for video, said in _listed(run).items()
    ]


def _listed(path: Path) -> dict[str, list[Sentence]]:
    with suppress(UserError, LookupError, TypeError, AttributeError):  # missing, or edited into something else
        document = read_json(path)
        model = document["external_data"]["details"].partition(" by ")[2].rpartition(", with")[0]
        return {
            video: [Sentence._make((each["sentence"], *(each["timestamp"] or (0, 1)), model)) for each in said]
            for video, said in document["results"].items()
        }
    return {}


def _caption(video: str, blank: Caption, said: list[Sentence]) -> Caption:
    duration = blank.duration if blank.fingerprint else max((each.end for each in said), default=None)  # near enough
    model = said[0].author if said else blank.model
    caption = Caption(video, duration=duration, model=model, file=blank.file, fingerprint=blank.fingerprint)
    return replace(caption.with_sentences(said), authors=())
