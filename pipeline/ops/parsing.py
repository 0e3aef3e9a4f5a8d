"""Parsing: captions into sentences and subject-verb-object triplets, with spaCy."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from videoprose.common.files import digest
from videoprose.models.text import spacy_model
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.worker import Worker


def parsing_op(journal: Path, parser: str) -> Op[str]:
    """Return the operation that parses each distinct caption. Failures are always retried."""
    return Op(
        label="triplets",
        journal=journal,
        key=digest,
        name=lambda caption: caption,
        process=partial(parse, parser),
        needs=Needs("parser", gigabytes=1.5, chunk_size=128, ray_above=20_000),
        unit="caption",
        fields=frozenset({"sentences"}),
        is_valid=lambda caption, record: "failure" not in record,
        is_optional=True,
        before_work=lambda captions: spacy_model.locate(parser),  # other machines download their own
    )


def parse(parser: str, worker: Worker, chunk: Sequence[str]) -> list[Record]:
    from videoprose.models.text.triplets import parse_captions

    paragraphs = parse_captions(worker.load(spacy_model.load, parser), chunk)
    return [{"sentences": [sentence.to_json() for sentence in paragraph]} for paragraph in paragraphs]
