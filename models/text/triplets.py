"""One (subject, verb phrase, object) per sentence, read off spaCy's dependency parse."""

import unicodedata
from collections.abc import Iterable, Iterator

from spacy.language import Language
from spacy.tokens import Span, Token

from videoprose.models.text.sentence import WORD, Paragraph, ParsedSentence

# Verbs that only introduce the action: "is seen speaking", "we see a boy jumping", "begins to play".
FRAMING_VERBS = frozenset(
    {"appear", "be", "begin", "continue", "depict", "feature", "keep", "proceed", "see", "seem", "show", "start", "try"}
)
# Nouns that only introduce the actor: "a group of people".
FRAMING_NOUNS = frozenset(
    {"bunch", "clip", "couple", "footage", "group", "image", "lot", "pair", "picture", "scene", "shot", "video"}
)


def parse_captions(nlp: Language, captions: Iterable[str]) -> Iterator[Paragraph]:
    tidy = (" ".join(unicodedata.normalize("NFC", caption).replace("’", "'").split()) for caption in captions)
    for document in nlp.pipe(tidy, batch_size=128):
        yield [_sentence(span) for span in document.sents if WORD.search(span.text)]


def locate_triplets(nlp: Language, texts: Iterable[str]) -> Iterator[list[tuple[int, int, str]]]:
    """Yield the words of each text's triplets, as their start and end in the text, and their role."""
    for document in nlp.pipe(texts, batch_size=128):
        words = []
        for span in document.sents:
            subject, verb, object_ = _triplet(span.root)
            for role, tokens in (("subject", [subject]), ("verb", verb), ("object", [object_])):
                words += [(token.idx, token.idx + len(token), role) for token in tokens if token is not None]
        yield words


def _sentence(span: Span) -> ParsedSentence:
    matches = list(WORD.finditer(span.text))

    def words(*tokens: Token | None) -> tuple[str, ...]:
        # Our words are coarser than spaCy's tokens: its "shirt" lies inside our "t-shirt".
        offsets = [token.idx - span.start_char for token in tokens if token is not None]
        return tuple(match[0].lower() for match in matches if any(match.start() <= at < match.end() for at in offsets))

    subject, verb, object_ = _triplet(span.root)
    return ParsedSentence(tuple(match[0] for match in matches), words(subject), words(*verb), words(object_))


def _triplet(root: Token) -> tuple[Token | None, list[Token], Token | None]:
    actor, verb = _action(root)
    if verb is None:
        return _head_noun(actor), [], None
    phrase = [verb, *(child for child in verb.children if child.dep_ in ("prt", "neg"))]
    agent = _child(verb, "agent")
    if agent is not None:  # "the guitar is taken by a man"
        return _head_noun(_child(agent, "pobj")), phrase, _head_noun(actor)
    target = _child(verb, "dobj", "attr", "acomp", "oprd")
    preposition = _child(verb, "prep")
    if target is None and preposition is not None:
        phrase.append(preposition)
        target = _child(preposition, "pobj")
    return _head_noun(actor), phrase, _head_noun(target)


def _action(root: Token) -> tuple[Token | None, Token | None]:
    """Return the actor, and the verb that says what happens."""
    if _is_verb(root):
        return _unframed(_child(root, "nsubj", "nsubjpass"), root)
    participle = _clause_of(root)
    if participle is not None:  # "a man playing a guitar"
        return _unframed(root, participle)
    noun = _child(root, "compound")
    if root.tag_ == "NNS" and root.sent[0].lower_ in ("a", "an") and noun is not None:
        return noun, root  # "a red ball bounces", parsed as one plural noun
    return root, None


def _unframed(actor: Token | None, verb: Token) -> tuple[Token | None, Token]:
    while verb.lemma_.lower() in FRAMING_VERBS:
        shown = _child(verb, "dobj", "attr")
        inner = _child(verb, "xcomp", "ccomp", "advcl")
        clause = None if shown is None else _clause_of(shown)
        if inner is not None and _is_verb(inner):
            actor, verb = _child(inner, "nsubj", "nsubjpass") or actor, inner
        elif clause is not None:
            actor, verb = shown, clause
        else:
            break
    return actor, verb


def _is_verb(token: Token) -> bool:
    # Only a verb takes an object or a subject, whatever its tag says: "season the chicken".
    return token.pos_ in ("VERB", "AUX") or _child(token, "dobj", "nsubj") is not None


def _clause_of(noun: Token) -> Token | None:
    return _child(noun, "acl", "relcl") or _child(_head_noun(noun) or noun, "acl", "relcl")


def _head_noun(noun: Token | None) -> Token | None:
    while noun is not None and noun.lemma_.lower() in FRAMING_NOUNS:
        of = next((child for child in noun.children if child.lower_ == "of"), None)
        inner = None if of is None else _child(of, "pobj")
        if inner is None:
            break
        noun = inner
    return noun


def _child(token: Token, *relations: str) -> Token | None:
    """Return the token's nearest child in the first of these relations that has one."""
    for relation in relations:
        children = [child for child in token.children if child.dep_ == relation]
        if children:
            return min(children, key=lambda child: abs(child.i - token.i))
    return None
