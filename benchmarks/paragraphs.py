"""A folder's paragraphs against the lists of its sentences: repeated 4-grams, nouns that were added, and CIDEr."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from videoprose.models.pretrained.consensus import ngrams, words_of
from videoprose.models.text import spacy_model


def repeats(text: str) -> bool:
    grams = ngrams(words_of(text), 4)
    return len(set(grams)) < len(grams)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("references", type=Path)
    options = parser.parse_args()
    written = json.loads((options.folder / "captions.json").read_text())
    lists = {video: " ".join(each["sentence"] for each in said) for video, said in written["results"].items()}
    nlp, added = spacy_model.load("en_core_web_sm"), Counter[str]()
    for video, text in written["paragraphs"].items():
        nouns = (each.lower_ for each in nlp(text) if each.pos_ in ("NOUN", "PROPN"))
        added.update(each for each in nouns if each not in words_of(lists[video]) and each.isalpha())
    kinds = {"lists": lists, "paragraphs": written["paragraphs"]}
    print(
        *(f"{sum(map(repeats, each.values()))} of {len(each)} {name} repeat a 4-gram" for name, each in kinds.items()),
        sep="; ",
    )
    print(f"Nouns that the sentences lack: {dict(added)}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, texts in kinds.items():
            Path(folder, f"{name}.json").write_text(json.dumps(texts))
        files = [Path(folder, f"{name}.json") for name in kinds]
        compare = ["compare", *files, "--references", options.references, "--set", "evaluate.text_encoder=null"]
        subprocess.run([sys.executable, "-m", "videoprose.pipeline", *compare], check=True)


if __name__ == "__main__":
    main()
