"""What makes a sentence whole, learned from the training captions: a finite verb, and a last word that can be one."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from videoprose.models.text.sentence import ParsedSentence
from videoprose.models.text.vocabulary import Vocabulary

# A word's roles, as bits.
FINITE, NEVER_LAST, ACTOR = 1, 2, 4

# A triplet leaves these out.
AUXILIARIES = ("am", "is", "are", "was", "were", "has", "have", "had", "do", "does", "did", "can", "will")
OFTEN, RARELY, FEWEST_USES = 0.2, 0.02, 20


def word_roles(sentences: Sequence[ParsedSentence], vocabulary: Vocabulary) -> Tensor:
    """Return each word's grammatical roles, as the training captions use it.

    Where most captions have no verb, as in "red ball", no word counts as finite, so decoding asks for none.
    """
    spelled = [[word.lower() for word in each.words] for each in sentences]
    uses, last = Counter(word for words in spelled for word in words), Counter(words[-1] for words in spelled)
    verbs = Counter(each.verb[0] for each in sentences if each.verb and not each.verb[0].endswith("ing"))
    subjects = Counter(word for each in sentences for word in each.subject)
    finite = {*AUXILIARIES, *(word for word in verbs if verbs[word] >= OFTEN * uses[word])}
    if sum(not finite.isdisjoint(words) for words in spelled) < len(spelled) / 2:
        finite.clear()
    roles = torch.zeros(len(vocabulary), dtype=torch.uint8)
    for role, words in (
        (FINITE, finite),
        (NEVER_LAST, [word for word in uses if uses[word] >= FEWEST_USES and last[word] < RARELY * uses[word]]),
        (ACTOR, [word for word in subjects if subjects[word] >= OFTEN * uses[word]]),
    ):
        roles[vocabulary.known(words)] |= role
    return roles


def singular(noun: str) -> str:
    irregular = {"men": "man", "women": "woman", "people": "person", "children": "child", "ladies": "lady"}
    return irregular.get(noun, noun.removesuffix("s"))
