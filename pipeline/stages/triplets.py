"""The triplets stage: the training captions as sentences and triplets, and their vocabulary."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import digest, read_json, read_json_lines, write_json, write_json_lines
from videoprose.common.hub import portable_name
from videoprose.common.wording import plural
from videoprose.models.text import spacy_model
from videoprose.models.text.sentence import ParsedSentence
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.failures import commonest_reasons
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.stage import Stage, StageRun
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.parsing import parsing_op
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.settings.keys import keyed
from videoprose.pipeline.stages.layout import TRIPLETS, VOCABULARY


def check(stage: Stage, config: CommonSettings) -> None:
    if not stage.has_run_with("triplets.spacy_model", portable_name(config.triplets.spacy_model)):
        spacy_model.locate(config.triplets.spacy_model)


def inputs(config: CommonSettings, videos: Sequence[Video]) -> dict[str, Any]:
    settings = keyed("triplets", config.triplets) | {"spacy_model": portable_name(config.triplets.spacy_model)}
    return {"triplets": settings, "the training captions": digest(_training_captions(videos))}


def parse_captions(run: Run, stage: StageRun, config: CommonSettings, videos: Sequence[Video]) -> None:
    """Parse the training captions, and write their triplets and vocabulary. No other split is looked at."""
    captions, parser = _training_captions(videos), config.triplets.spacy_model
    stage.depends_on(inputs(config, videos))
    journal = stage.folder / "journals" / f"{digest([stage.stage.version, portable_name(parser)])}.jsonl"
    op = parsing_op(journal, parser)
    results = run.map(op, dict.fromkeys(text for texts in captions.values() for text in texts))

    def write() -> str:
        if not captions:
            raise UserError(
                "No video is in the train split. Add a split column with train in it, pass --splits, or add videos."
            )
        if results.failures:
            raise UserError(f"Some captions could not be parsed. Run again.\n{commonest_reasons(results.failures)}")
        parsed = {text: record["sentences"] for text, record in results.done}
        summary = _write(stage.folder, captions, parsed, config.triplets.min_count)
        run.journal(journal).keep_only(map(op.key, parsed))
        return summary

    stage.finish(write)


def with_triplets(corpus: Corpus, folder: Path) -> Corpus:
    """Return the corpus with what this stage wrote to its folder."""
    paragraphs = {
        record["id"]: [[ParsedSentence.from_json(each) for each in caption] for caption in record["captions"]]
        for record in read_json_lines(folder / TRIPLETS)
    }
    return replace(corpus, paragraphs=paragraphs, vocabulary=Vocabulary(read_json(folder / VOCABULARY)["words"]))


def _write(
    folder: Path, captions: Mapping[str, Sequence[str]], parsed: Mapping[str, Any], min_count: int | None
) -> str:
    sentences = [
        ParsedSentence.from_json(each) for texts in captions.values() for text in texts for each in parsed[text]
    ]
    vocabulary = Vocabulary.build(sentences, min_count)
    if not vocabulary.words:
        raise UserError("No word occurs often enough in the training captions. Pass --set triplets.min_count=1.")
    records = [{"id": video, "captions": [parsed[text] for text in texts]} for video, texts in captions.items()]
    write_json_lines(folder / TRIPLETS, records)
    write_json(folder / VOCABULARY, {"words": vocabulary.words})
    return f"{plural(len(sentences), 'sentence')}, {plural(len(vocabulary.words), 'word')}"


def _training_captions(videos: Sequence[Video]) -> dict[str, tuple[str, ...]]:
    return {video.id: video.captions for video in videos if video.split == "train"}
