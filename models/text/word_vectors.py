"""Starting values for the word embedding, from a GloVe file or a pretrained text encoder."""

import logging
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor, nn

from videoprose.common.errors import UserError, first_line
from videoprose.common.files import content_digest
from videoprose.common.hub import NO_REMOTE_CODE, folder_of
from videoprose.models.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


@torch.no_grad()
def start_from(source: str, embedding: nn.Embedding, vocabulary: Vocabulary) -> None:
    """Fill the embedding with pretrained vectors.

    Wider vectors are reduced by PCA, narrower ones fill the first columns, and other words keep their noise.
    """
    words = [word.lower() for word in vocabulary.words]
    found = read_glove(Path(source), set(words)) if Path(source).is_file() else _encode(source, words)
    if len(found) < 2:
        raise UserError(f"{source} has vectors for {len(found)} of the captions' words. Check train.word_vectors.")
    log.info("Word vectors: %d of %d words found in %s", len(found), len(words), source)
    vectors = torch.stack(list(found.values()))
    vectors -= vectors.mean(0)
    if vectors.shape[1] > embedding.embedding_dim:
        directions = torch.linalg.svd(vectors, full_matrices=False).Vh
        vectors = vectors @ directions[: embedding.embedding_dim].T
    vectors = vectors.to(embedding.weight.device)
    vectors *= embedding.weight.std() / vectors.std().clamp(min=1e-6)
    embedding.weight[vocabulary.numbers(found), : vectors.shape[1]] = vectors


def read_glove(path: Path, wanted: set[str]) -> dict[str, Tensor]:
    """Read the wanted words' vectors. The file may hold gigabytes, so only their lines are parsed."""
    spellings = {word.encode(): word for word in wanted}
    found: dict[str, Tensor] = {}
    width = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            fields = line.removeprefix(b"\xef\xbb\xbf").split(maxsplit=1)
            word = spellings.get(fields[0]) if len(fields) == 2 else None
            if word is None or word in found:
                continue
            values = fields[1].split()
            if (number == 1 and len(values) == 1) or len(values) > width > 0:
                continue  # word2vec's header, or a token with spaces such as "at name@domain.com"
            try:
                vector = torch.tensor([float(value) for value in values])
            except ValueError:
                vector = torch.tensor([torch.nan])
            if len(vector) < width or not vector.isfinite().all():
                raise UserError(
                    f"{path}, line {number}: expected a word and then {width or 'its'} numbers. "
                    "train.word_vectors takes GloVe's text format, unzipped."
                )
            found[word], width = vector, len(vector)
    return found


def _encode(name: str, words: list[str]) -> dict[str, Tensor]:
    """Run a text encoder on each word alone."""
    folder = folder_of(name, "train.word_vectors")
    return _encode_with(name, folder, content_digest(folder), tuple(words))


@lru_cache(1)  # the runs of an ablation share their vocabulary
def _encode_with(name: str, folder: Path, _contents: str, words: tuple[str, ...]) -> dict[str, Tensor]:
    from transformers import AutoModel, AutoTokenizer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    vectors: list[Tensor] = []
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder)
        encoder = AutoModel.from_pretrained(folder, **NO_REMOTE_CODE).float()
        for start in range(0, len(words), 256):
            pieces = tokenizer(list(words[start : start + 256]), padding=True, return_tensors="pt")
            real = pieces["attention_mask"].unsqueeze(-1)
            vectors.extend((encoder(**pieces).last_hidden_state * real).sum(1) / real.sum(1))
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{name} is not a text encoder: {first_line(error)}\nCheck train.word_vectors.") from error
    return dict(zip(words, vectors, strict=True))
