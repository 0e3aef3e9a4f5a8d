"""The index, as LanceDB tables. Words and pictures are kept apart, so that a corrected word costs no embedding."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from videoprose.common.errors import missing_extra
from videoprose.common.files import digest, text_digest
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.search.moments import moments_of

with missing_extra("search"):
    import lancedb
    import pyarrow as pa
    from lancedb.index import FTS, BTree, IvfSq
    from lancedb.query import FullTextOperator, MatchQuery

Item = TypeVar("Item")

BATCH = 20_000  # rows or names handled at once
MOST_UNINDEXED = 1000  # rows, which every query reads through
MOST_SEARCHED_EXACTLY = 50_000
# Text lies far from all pictures, so its neighbours are spread over the partitions. Codes of a byte a number are
# quick enough to read them all, and the best are then ranked again by their whole vectors.
PARTITIONS = 16
# Left out of a query, or every caption would match it.
_FUNCTION_WORDS = re.compile(
    r"\b(an?|and|are|as|at|be|being|by|for|from|his|her|in|into|is|its?|of|on|or|some|that|the|their|there|this|to"
    r"|was|were|while|with)\b",
    re.I,
)


class Row(NamedTuple):
    moment: str  # as JSON, which can hold a file name that isn't UTF-8
    picture: str  # its segment's key, or empty


class WordTable:
    """A row for each moment. Lance keeps the text of deleted rows, so each state of the corrections has a new table."""

    schema = pa.schema([(name, pa.string()) for name in ("video", "edition", "picture", "text", "moment")])

    def __init__(self, folder: Path, corrections: str = "") -> None:
        self.corrections, self.path = corrections, folder / f"words-all{corrections}.lance"
        self._table = _connect(folder).create_table(self.path.stem, schema=self.schema, exist_ok=True)

    @property
    def version(self) -> str:
        return f"{self.corrections}@{self._table.version}" if self.path.exists() else ""

    def count(self) -> int:
        return int(self._table.count_rows())

    def sync(self, captions: Mapping[str, Caption]) -> None:
        """Only the videos whose captions have changed are written."""
        wanted = {edition(caption): caption for caption in captions.values()}
        held = _values(self._table, "edition")
        for editions in _batches(held - wanted.keys()):
            self._table.delete(_among("edition", editions))
        self._add(caption for key, caption in wanted.items() if key not in held)

    def replace(self, caption: Caption) -> None:
        self._table.delete(_among("video", [digest(caption.id)]))
        self._add([caption])

    def matching(
        self, query: str, count: int, every_word: bool = False, pictures: Collection[str] | None = None
    ) -> dict[Row, float]:
        """With their BM25 scores. Given `pictures`, only among the rows that show them."""
        operator = FullTextOperator.AND if every_word else FullTextOperator.OR
        words = _FUNCTION_WORDS.sub("", query)
        match = MatchQuery(words, "text", operator=operator)  # type: ignore[call-arg]  # mypy misses its defaults
        search = self._table.search(match).select([*Row._fields, "_score"]).limit(count)
        found = (search if pictures is None else search.where(_among("picture", pictures), prefilter=True)).to_list()
        return {Row(row["moment"], row["picture"]): row["_score"] for row in found}

    def showing(self, pictures: Collection[str]) -> list[Row]:
        return [Row(**row) for row in _select(self._table, Row._fields, _among("picture", pictures)).to_pylist()]

    def pictures(self) -> set[str]:
        return _values(self._table, "picture") - {""}

    def _add(self, captions: Iterable[Caption]) -> None:
        for batch in _batches(captions):  # a video's rows go in together, or a kill would leave half an edition
            if rows := [row for caption in batch for row in _rows(caption)]:
                self._table.add(pa.Table.from_pylist(rows, self.schema))
        # ICU finds the words of scripts that have no spaces. Its stop words are every language's: Amy, Dan, pot, pour.
        _keep_indexed(
            self._table, {"text": FTS(base_tokenizer="icu/split", remove_stop_words=False), "picture": BTree()}
        )


class PictureTable:
    """One model's embeddings, by segment."""

    def __init__(self, folder: Path) -> None:
        self._database = _connect(folder)
        self._tables: dict[str, Any] = {}

    def add(self, keys: Sequence[str], vectors: NDArray[Any]) -> None:
        numbers = pa.array(vectors.astype(np.float16).ravel())
        column = pa.FixedSizeListArray.from_arrays(numbers, vectors.shape[1])
        self._append("shown", pa.table({"picture": keys, "vector": column}))

    def keep(self, wanted: set[str]) -> set[str]:
        """Returns those that it lacks. Others are set aside, since their videos may be captioned here again."""
        shown, aside = (_values(table, "picture") if (table := self._open(name)) else set() for name in _PLACES)
        for source, target, leaving, held in (
            ("shown", "aside", shown - wanted, aside),
            ("aside", "shown", aside & wanted, shown),
        ):
            for keys in _batches(leaving):
                if new := set(keys) - held:
                    self._append(target, _select(self._open(source), ["picture", "vector"], _among("picture", new)))
                self._open(source).delete(_among("picture", keys))
        return wanted - shown - aside

    def index(self) -> None:
        if table := self._open("shown"):
            indexes: dict[str, Any] = {"picture": BTree()}
            if table.count_rows() > MOST_SEARCHED_EXACTLY:
                indexes["vector"] = IvfSq(num_partitions=PARTITIONS, max_iterations=10)
            _keep_indexed(table, indexes)

    def count(self) -> int:
        return int(table.count_rows()) if (table := self._open("shown")) else 0

    def nearest(self, query: NDArray[np.float32], count: int) -> dict[str, float]:
        """With their cosines."""
        search = self._open("shown").search(query).nprobes(PARTITIONS).limit(count)
        return _cosines(search.select(["picture", "vector", "_distance"]).to_arrow(), query)

    def cosines(self, query: NDArray[np.float32], keys: Collection[str]) -> dict[str, float]:
        return _cosines(_select(self._open("shown"), ["picture", "vector"], _among("picture", keys)), query)

    def _open(self, name: str) -> Any:
        if name not in self._tables and name in self._database.list_tables().tables:
            self._tables[name] = self._database.open_table(name)
        return self._tables.get(name)

    def _append(self, name: str, rows: Any) -> None:
        if (table := self._open(name)) is None:
            self._database.create_table(name, rows)
        else:
            table.add(rows)


_PLACES = ("shown", "aside")


def edition(caption: Caption) -> str:
    said = caption.id, caption.fingerprint, caption.sentences, caption.timestamps, caption.start, caption.speech
    return text_digest(json.dumps(said))[:16]


def searchable(text: str) -> str:
    return text.encode(errors="replace").decode()  # Arrow and the tokenizers refuse lone surrogates


def _rows(caption: Caption) -> Iterator[dict[str, str]]:
    video = {"video": digest(caption.id), "edition": edition(caption)}
    for each in moments_of(caption):
        quoted = each.sentence == f'"{each.speech}"'
        yield video | {
            "picture": each.segment.key if each.segment else "",
            "text": searchable(each.speech if quoted else f"{each.sentence} {each.speech}"),
            "moment": json.dumps([each.video, each.timestamp, each.sentence, each.speech]),
        }


def _connect(folder: Path) -> Any:
    return lancedb.connect(folder.absolute(), read_consistency_interval=timedelta(0))  # others' writes show at once


def _keep_indexed(table: Any, indexes: Mapping[str, Any]) -> None:
    existing = {index.columns[0]: index.name for index in table.list_indices()}
    for column in indexes.keys() - existing.keys():
        table.create_index(column, config=indexes[column])
    counts = [table.index_stats(name) for name in existing.values()]
    if any(each.num_unindexed_rows > min(MOST_UNINDEXED, each.num_indexed_rows / 10) for each in counts):
        # Old versions are left a while for queries in flight. Full fragments are never written again.
        table.optimize(cleanup_older_than=timedelta(minutes=10), compaction_options={"target_rows_per_fragment": BATCH})


def _select(table: Any, columns: Sequence[str], where: str = "true") -> Any:
    return table.search().where(where).select(list(columns)).limit(None).to_arrow()


def _values(table: Any, column: str) -> set[str]:
    return set(_select(table, [column])[column].unique().to_pylist())


def _among(column: str, digests: Collection[str]) -> str:
    """Filters hold digests only, never a user's text."""
    return f"{column} IN ({', '.join(map(repr, digests))})" if digests else "false"


def _cosines(rows: Any, query: NDArray[np.float32]) -> dict[str, float]:
    vectors = rows["vector"].combine_chunks().flatten().to_numpy().reshape(len(rows), len(query))
    return dict(zip(rows["picture"].to_pylist(), (vectors * query).sum(1).tolist(), strict=True))


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, BATCH)):
        yield batch
