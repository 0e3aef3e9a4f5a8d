"""The share of sentences that are broken, by spaCy's parse, in any files of captions: predictions or references.

It shares nothing with the rules that decoding obeys, which know only words.
"""

import argparse
from collections import Counter
from pathlib import Path

from spacy.tokens import Span

from videoprose.models.text import spacy_model
from videoprose.pipeline.inputs.annotations import read_annotations

FINITE_TAGS = ("VBD", "VBP", "VBZ", "MD")
FUNCTION_WORDS = ("ADP", "AUX", "CCONJ", "DET", "PART", "SCONJ")
DETERMINERS = ("a", "an", "the", "its", "their")  # which are tagged as pronouns where no noun follows


def faults(sentence: Span) -> list[str]:
    words = [token for token in sentence if not (token.is_punct or token.is_space)]
    is_order = sentence.root.tag_ == "VB"  # "add the salt"
    last, earlier = words[-1], {token.lemma_ for token in words[:-1]}
    is_function_word = last.pos_ in FUNCTION_WORDS or last.lower_ in DETERMINERS
    found = {
        "no finite verb": not (is_order or any(token.tag_ in FINITE_TAGS for token in words)),
        "ends on a function word": is_function_word and last.dep_ != "prt",  # "he got up" is whole
        "brings its actor in again": len(words) > 2 and words[-2].lower_ in ("a", "an") and last.lemma_ in earlier,
    }
    return [fault for fault, has_it in found.items() if has_it]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--split", help="only the captions of this split")
    options = parser.parse_args()
    nlp = spacy_model.load("en_core_web_sm")
    for file in options.files:
        captions = [each.caption for each in read_annotations([file]) if options.split in (None, each.split)]
        sentences = [each for text in nlp.pipe(filter(None, captions)) for each in text.sents]
        found = [faults(each) for each in sentences if any(token.is_alpha for token in each)]
        counts = Counter({"broken": sum(map(bool, found))}) + Counter(fault for each in found for fault in each)
        shares = ", ".join(f"{fault} {count / len(found):.1%}" for fault, count in counts.items())
        print(f"{file}: {len(found)} sentences; {shares or 'none broken'}")


if __name__ == "__main__":
    main()
