"""Format 1 has no list of its captions and no versions, so they are rebuilt from what it does have."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.common.files import content_digest, read_json, read_json_lines
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.migrations.caption_folders.old_files import LISTING, MARK, RESULTS, TABLE, WRITTEN
from videoprose.pipeline.migrations.caption_folders.paragraph_tables import take_table
from videoprose.pipeline.migrations.caption_folders.second_format import publish_files
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.catalog import VERSION, Catalog, version_key
from videoprose.pipeline.outputs.output_files import OutputFiles

ANY_VIDEO = ""


def publish(path: Path, catalog: Catalog, of_run: bool) -> None:
    """Put the folder's captions and files into the catalog."""
    work = catalog.path.parent
    written, ours = _ModelSentences(work), Journal(work / WRITTEN).records.get(RESULTS, {}).get("digests", ())
    is_untouched = (path / RESULTS).exists() and content_digest(path / RESULTS) in ours
    captions = _run_captions(path) if of_run else _folder_captions(path, work, written, is_untouched)
    # An edited file was left as it was, so it may hold an earlier model's sentences.
    earlier = [other for each in captions for other in written.captions(each)]
    catalog.publish({(VERSION, version_key(each)): each.record() for each in (*earlier, *captions)})
    catalog.add(captions)
    publish_files(catalog, {each.id: version_key(each) for each in captions}, {TABLE: [], RESULTS: []})


def take_edits(path: Path, catalog: Catalog, files: OutputFiles) -> None:
    """Take in every table. Beside one that was edited, a later run wrote another, such as captions-2.csv."""
    if not catalog.path.with_name(LISTING).exists():
        names = [name for name in Journal(catalog.path.with_name(WRITTEN)).records if name.endswith(".csv")]
        written = _ModelSentences(catalog.path.parent)
        for table in filter(Path.exists, (path / name for name in dict.fromkeys([*names, TABLE]))):
            take_table(table, catalog, files, written.has)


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

    def has(self, caption: Caption, text: str) -> bool:
        return text in self._texts[caption.fingerprint or ANY_VIDEO] or text in self._texts[ANY_VIDEO]

    def captions(self, blank: Caption) -> Iterator[Caption]:
        records = self._records[blank.fingerprint or ANY_VIDEO]
        return (blank.with_sentences(each["sentences"], each["stretches"]) for each in records if "stretches" in each)


def _folder_captions(path: Path, work: Path, written: _ModelSentences, is_untouched: bool) -> list[Caption]:
    """Rebuild the captions that a caption folder listed, as its model wrote them."""
    probes = defaultdict(list)
    for key, record in reversed(Journal(work / "probes.jsonl").records.items()):
        if record.get("info"):
            file = key.rsplit("|", 2)[0]
            probed = Caption("", duration=record["info"]["duration"], file=file, fingerprint=record["fingerprint"])
            for name in (file, strip_video_extension(file)):
                probes[name].append(probed)
    captions = []
    for video, sentences in _listed(path / RESULTS).items():
        # A name may have stood for several contents: the one that these sentences were written for.
        blank = max(
            probes[video] or [Caption(video)], key=lambda one: sum(written.has(one, each.text) for each in sentences)
        )
        caption = _caption(video, blank, sentences)
        if not is_untouched:  # the nearest that a model wrote, or failing that the sentences which are a model's
            unedited = replace(
                caption, timed_sentences=tuple(s for s in caption.timed_sentences if written.has(blank, s.text))
            )
            caption = max(
                [*written.captions(caption), unedited], key=lambda each: len({*each.sentences} & {*unedited.sentences})
            )
        captions.append(caption)
    return captions


def _run_captions(path: Path) -> list[Caption]:
    """Rebuild the captions of the run that a captions stage shows or, if that isn't known, of every run."""
    shown, blanks = None, {}
    with suppress(UserError, KeyError):
        shown = read_json(path / MARK)["outputs"][RESULTS]
    with suppress(UserError):
        videos = read_json_lines(path.parent / "01_raw_videos/manifest.jsonl")
        blanks = {each["id"]: _blank_in_manifest(each) for each in videos}
    runs = list(path.glob(f"runs/*/{RESULTS}"))
    runs = [results for results in runs if content_digest(results) == shown][:1] or runs
    return [
        _caption(video, blanks.get(video, Caption(video)), sentences)
        for run in runs
        for video, sentences in _listed(run).items()
    ]


def _blank_in_manifest(video: Record) -> Caption:
    info = video["info"] or {}
    return Caption(video["id"], (), info.get("duration"), info.get("start", 0), "", video["file"], video["fingerprint"])


def _listed(path: Path) -> dict[str, list[Sentence]]:
    with suppress(UserError, LookupError, TypeError, AttributeError):  # missing, or edited into something else
        document = read_json(path)
        model = document["external_data"]["details"].partition(" by ")[2].rpartition(", with")[0]
        spans = {
            video: [each["timestamp"] or (0, 1) for each in sentences]
            for video, sentences in document["results"].items()
        }
        return {
            video: [
                Sentence(each["sentence"], start, end, model)
                for each, (start, end) in zip(sentences, spans[video], strict=True)
            ]
            for video, sentences in document["results"].items()
        }
    return {}


def _caption(video: str, blank: Caption, sentences: list[Sentence]) -> Caption:
    duration = (
        blank.duration if blank.fingerprint else max((each.end for each in sentences), default=None)
    )  # near enough
    caption = replace(blank, id=video, duration=duration, model=sentences[0].author if sentences else blank.model)
    return caption.with_sentences(
        [each.text for each in sentences],
        [(each.start / (duration or 1), each.end / (duration or 1)) for each in sentences],
    )
