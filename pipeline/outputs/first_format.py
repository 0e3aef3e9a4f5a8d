"""Folders that the first release wrote. It kept no versions, so they are rebuilt from what it did keep."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.common.files import content_digest, read_json
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.outputs.caption import Caption, Sentence
from videoprose.pipeline.outputs.edits import Change
from videoprose.pipeline.outputs.writers import RESULTS

ANY_VIDEO = ""


class ModelSentences:
    """All that any model wrote for a folder. An edited file was left as it was, with an earlier model's sentences."""

    def __init__(self, work: Path) -> None:
        self._by_content: dict[str, set[str]] = defaultdict(set)
        for path in work.glob("captions/*.jsonl"):
            for key, record in Journal(path).records.items():
                self._by_content[key].update(record.get("sentences", ()))
                self._by_content[ANY_VIDEO].update(record.get("said", ()))  # not kept by the video

    def has(self, fingerprint: str | None, text: str) -> bool:
        return text in self._by_content[fingerprint or ANY_VIDEO] or text in self._by_content[ANY_VIDEO]

    def without_theirs(self, changes: list[Change], fingerprint: str | None) -> list[Change]:
        kept = []
        for change in changes:
            retimed = {each.text for each in change.removed}
            added = [each for each in change.added if each.text in retimed or not self.has(fingerprint, each.text)]
            if added or not change.added:
                kept.append(change._replace(added=added))
        return kept


def folder_captions(path: Path, work: Path, untouched: bool, now: Mapping[str, Caption]) -> list[Caption]:
    """What a caption folder listed, as its model wrote it. Where captions.json was edited, that is today's caption."""
    written, probes = ModelSentences(work), defaultdict(list)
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
            probes[video] or [now.get(video, Caption(video))],
            key=lambda each: sum(written.has(each.fingerprint, sentence.text) for sentence in said),
        )
        if untouched:
            captions.append(_caption(video, blank, said))
        elif video in now and now[video].fingerprint == blank.fingerprint:
            captions.append(now[video])
        else:
            unedited = [each for each in said if written.has(blank.fingerprint, each.text)]
            captions.append(_caption(video, blank, unedited))
    return captions


def run_captions(path: Path, now: Mapping[str, Caption]) -> list[Caption]:
    """What the run that a captions stage's folder shows wrote, or if that isn't known, what each run did."""
    shown = None
    with suppress(UserError, KeyError):
        shown = read_json(path / "stage.json")["outputs"][RESULTS]
    runs = list(path.glob(f"runs/*/{RESULTS}"))
    runs = [results for results in runs if content_digest(results) == shown][:1] or runs
    return [
        _caption(video, now.get(video, Caption(video)), said) for run in runs for video, said in _listed(run).items()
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
