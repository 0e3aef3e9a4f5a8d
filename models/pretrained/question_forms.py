"""What kind of answer an English question asks for, and what it is about. The question itself is never reworded."""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from videoprose.models.objects.detections import GROUP_OF_LABEL, GROUPS, PEOPLE

_AUXILIARY = r"(?:is|are|was|were|do|does|did|has|have|had|can|could|will|would|should)(?:n['’]?t)?"
_VIDEO = r"(?:video|clip|scene|shot|picture|image|frame|screen|footage|recording)"
_SAYS_YES_OR_NO = re.compile(r"[,:( ]*\b(?:answer )?(?:yes or no|or not)\b[.:)]*")
_OPENING = re.compile(
    rf"^(?:(?:can|do) you see|there (?:is|are)|{_AUXILIARY}(?: (?:there|it|this|that))?)\b ?(?:any )?"
)
# Words that come before the question itself. "Can you describe him?" is no question about what "you" can do.
_PREAMBLE = re.compile(
    rf"^(?:(?:in|on|from) (?:the|this) {_VIDEO},? |please,? |do you know |(?:tell(?: me| us)?|say|check) "
    r"|(?:can|could|would|will) you (?=(?:please|tell|say|check|count|describe|explain|give|list|name)\b))+"
)
_INDIRECT_OPENING = re.compile(r"^(?:if|whether) (?!.*,)")
_COUNT_OPENING = re.compile(
    r"^(?:how many|(?:what is |what['’]s |count )?(?:the )?number of|count(?: the| how many)?) "
)
_QUESTION_WORD = re.compile(r"(?:which|what|who|whose|where|when|why|how)\b")
_PLACE = re.compile(
    r"(?: (?:are|is|do you see|can you see|can be seen|appears?|there|here|visible|present|seen|shown|in view"
    rf"|on screen|(?:in|on) (?:the|this) {_VIDEO}))+$"
)
# What people call the place that their camera films. Whatever the detector sees is in it.
_FILMED_PLACE = re.compile(
    r" (?:around|in sight|on camera|on site|(?:in|inside|on|at) (?:the|this|my|our) "
    r"(?:room|area|space|place|site|view|lobby|hall|hallway|corridor|office|shop|store|warehouse))\b"
)
# "Is there a cat or a dog?" and "Does anyone trip or fall?" ask whether either is so, and not which.
_ASKS_FOR_EITHER = re.compile(rf"^(?:(?:can|do) you see|{_AUXILIARY} (?:there|an?|any\w*|some\w*))\b")
_NEGATION = re.compile(r"n['’]t\b|\b(?:no|not|never|nobody|none|nothing|without|missing|absent|empty|unattended)\b")
# To an image-text model, "no helmet" is a helmet, "everyone" is anyone, and a picture is the same as its mirror image.
# It also takes someone who stands for "a person on the floor", by which people mean someone who is down.
_ON_THE_FLOOR = r"\b(?:(?:any|some)(?:one|body)|person|people|(?:wo)?m[ae]n) (?:is |are )?on the (?:floor|ground)\b"
_LOGIC = re.compile(rf"{_NEGATION.pattern}|\b(?:every\w*|all|both|left|right|before|after)\b|{_ON_THE_FLOOR}")
_PERSON_AS_SUBJECT = re.compile(
    rf"^(?:(?:\w+ ){{0,2}}{_AUXILIARY} (?:there )?)?(?:an? |the |any )?"
    r"(?:(?:any|some)(?:one|body)|person|people|wom[ae]n|m[ae]n|s?he)\b(?! or )"
)
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_NUMBER = rf"\d{{1,9}}|{'|'.join(_NUMBERS)}"
_COUNTED = re.compile(
    r"(?:exactly |only |just )?(more than |over |at least |fewer than |less than |at most )?"
    rf"({_NUMBER})( or more)? (.+)"
)
# Beside these words, a number in an answer is only a part of the count, or a bound on it.
_NOT_THE_COUNT = re.compile(
    r"\b(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|dozen|least|than|over)\b"
)

Labels = tuple[str, ...]

PERSON = GROUPS[PEOPLE]
_MAN_OR_WOMAN = {"man": "a man", "men": "a man", "woman": "a woman", "women": "a woman"}
# The detector's labels, by the nouns that stand for them.
_LABELS: dict[str, Labels] = {
    **{noun: (label,) for label in GROUP_OF_LABEL for noun in (label, f"{label}s")},
    **{noun: labels for group, labels in GROUPS.items() for noun in (group, group.removesuffix("s"))},
    **dict.fromkeys(("anyone", "anybody", "someone", "somebody", "human", "humans"), PERSON),
    **dict.fromkeys(("motorcycle", "motorcycles", "motorbike", "motorbikes"), ("motorcycle", "motorbike")),
    **dict.fromkeys(("airplane", "airplanes", "aeroplane", "aeroplanes", "plane", "planes"), ("airplane", "aeroplane")),
    "buses": ("bus",),
}


@dataclass(frozen=True)
class Claim:
    """Something that a segment shows or doesn't."""

    question: str  # for the vision-language model
    phrase: str  # for the image-text model
    subject: Literal["person", "man or woman", "detectable", "other"] = "other"
    labels: Labels = ()  # the detector's, if the claim is only that such an object is there

    @classmethod
    def about(cls, question: str, phrase: str) -> "Claim":
        noun, labels = _noun_of(phrase), _labels_of(phrase)
        if noun in _MAN_OR_WOMAN:
            return cls(question, _MAN_OR_WOMAN[noun], "man or woman", PERSON)
        if labels:
            return cls(question, phrase, "person" if labels == PERSON else "detectable", labels)
        return cls(question, phrase)


@dataclass(frozen=True)
class QuestionForm:
    kind: Literal["yes or no", "choice", "count", "open"]
    claims: tuple[Claim, ...] = ()  # a yes if any holds; or one for each option
    options: tuple[str, ...] = ()
    labels: Labels = ()  # the detector's, of what is to be counted
    count_range: tuple[float, float] | None = None  # the counts for which a question about a number is a yes
    needs_logic: bool = False  # it turns on a word such as "not", "all" or "left"
    needs_person: bool = False  # it asks what a person does or is like

    @property
    def detected(self) -> list[Labels]:
        """The kinds of object for which it needs the detector."""
        kinds = (self.labels, *(claim.labels for claim in self.claims), PERSON if self.needs_person else ())
        return list(dict.fromkeys(filter(None, kinds)))

    def option_in(self, text: str) -> str | None:
        """Return the one option that the text names, if there is just one."""
        words = set(re.findall(r"\w+", text.lower()))
        own_words = {option: set(re.findall(r"\w+", option)) - {"a", "an", "the"} for option in self.options}
        named = {option: own for option, own in own_words.items() if own <= words}
        fullest = [option for option, own in named.items() if not any(own < other for other in named.values())]
        return fullest[0] if len(fullest) == 1 and not _NEGATION.search(text.lower().replace(fullest[0], "")) else None


@lru_cache(256)
def form_of(question: str) -> QuestionForm:
    text, said_yes_or_no = _SAYS_YES_OR_NO.subn("", " ".join(question.lower().split()))
    text = _PREAMBLE.sub("", text.strip(" ?.!")).removesuffix(" please").rstrip(",")
    form = _form_of_text(question, text, bool(said_yes_or_no))
    return replace(form, needs_person=not form.detected and bool(_PERSON_AS_SUBJECT.match(text)))


def _form_of_text(question: str, text: str, said_yes_or_no: bool) -> QuestionForm:
    """Read a question's `text`, which is in lower case and has no preamble."""
    if _COUNT_OPENING.match(text):
        return QuestionForm("count", labels=_labels_of(_COUNT_OPENING.sub("", text)))
    if _INDIRECT_OPENING.match(text):  # "tell me if there is a car"
        return _indirect(question, _INDIRECT_OPENING.sub("", text))
    starts_with_verb = bool(re.match(rf"{_AUXILIARY}\b", text))
    if re.search(r" or (?!more\b)", text) and not (said_yes_or_no or _ASKS_FOR_EITHER.match(text)):
        choice = _choice(text, starts_with_verb)
        if choice:
            return choice
    if starts_with_verb or said_yes_or_no or re.match(r"any(?:one|body)?\b", text):
        return _yes_or_no(question, text.removeprefix("any "))
    return QuestionForm("open")


def number_in(text: str) -> int | None:
    """Return the count that an answer gives, if it gives just one."""
    plain = re.sub(r"(?<=\d),(?=\d{3})", "", text.lower())
    plain = re.sub(r"\b(?:no one|none|nobody)\b|(?<=\bare )no\b|(?<=\bis )no\b", "0", plain)
    numbers = set(map(_value, re.findall(rf"\b(?:{_NUMBER})\b", plain)))
    return numbers.pop() if len(numbers) == 1 and not _NOT_THE_COUNT.search(plain) else None


def _value(number: str) -> int:
    return int(number) if number.isdecimal() else _NUMBERS.index(number)


def _indirect(question: str, statement: str) -> QuestionForm:
    """Read what follows "if" or "whether". With an "or" it may be a choice, and is left open."""
    return QuestionForm("open") if " or " in statement else _yes_or_no(question, statement)


def _yes_or_no(question: str, text: str) -> QuestionForm:
    phrase, needs_logic = _phrase(text), bool(_LOGIC.search(text))
    number = _COUNTED.fullmatch(re.sub(r"^multiple ", "two or more ", phrase))
    if number:
        bound, digits, or_more, noun = number.groups()
        count = _value(digits)
        count_range = {
            "more than ": (count + 1, math.inf),
            "over ": (count + 1, math.inf),
            "at least ": (count, math.inf),
            "fewer than ": (0, count - 1),
            "less than ": (0, count - 1),
            "at most ": (0, count),
        }.get(bound, (count, math.inf if or_more else count))
        return QuestionForm("yes or no", labels=_labels_of(noun), count_range=count_range, needs_logic=needs_logic)
    alternatives = re.split(r",? or |, ", phrase) if " or " in phrase else []
    if alternatives and all(re.match(r"an? ", each) or _is_detected(each) for each in alternatives):
        claims = tuple(Claim.about(f"Is there {each}?", each) for each in alternatives)
    else:
        claims = (Claim.about(question, phrase),)
    return QuestionForm("yes or no", claims, needs_logic=needs_logic)


def _choice(text: str, starts_with_verb: bool) -> QuestionForm | None:
    """Read "Is the door open or closed?" or "Which is it, day or night?". Returns None for any other wording."""
    first, *others = re.split(r",? or |, |: |\? ", text)
    if starts_with_verb:
        stem, option = _split_before_option(first, others[0])
        options = [option, *others]
    elif _QUESTION_WORD.match(first):
        stem, options = "is it", others
    else:
        stem, options = "is it", [first, *others]
    if len(options) < 2 or not all(options):
        return None
    asked = (option if re.match(rf"{_AUXILIARY} ", option) else f"{stem} {option}" for option in options)
    claims = tuple(Claim(f"{each.capitalize()}?", _phrase(each)) for each in asked)
    names = tuple(_OPENING.sub("", option) for option in options)
    return QuestionForm("choice", claims, names, needs_logic=bool(_LOGIC.search(text)))


def _split_before_option(first: str, second: str) -> tuple[str, str]:
    """Split the words before "or" into the question's stem and its first option, which parallels the `second`."""
    words, opening = first.split(), second.partition(" ")[0]
    openings = ("a", "an") if opening in ("a", "an") else (opening,)
    parallel = [at for at, word in enumerate(words) if word in openings]
    if parallel:
        start = parallel[-1]
    elif words[1:2] in (["it"], ["this"], ["that"]):
        start = 2
    else:
        start = max(1, len(words) - len(second.split()))
    return " ".join(words[:start]), " ".join(words[start:])


def _phrase(text: str) -> str:
    """Return what a question asks about: "a car" for "is there a car in the video"."""
    phrase = _PLACE.sub("", _OPENING.sub("", text)) or text
    return re.sub(r"\b(?:anyone|anybody|somebody)\b", "someone", phrase)  # as captions say, which SigLIP learned from


def _labels_of(phrase: str) -> Labels:
    return _LABELS.get(_noun_of(phrase), ())


def _is_detected(phrase: str) -> bool:
    return bool(_labels_of(phrase)) or _noun_of(phrase) in _MAN_OR_WOMAN


def _noun_of(phrase: str) -> str:
    return re.sub(r"^(?:an?|any|some) ", "", _PLACE.sub("", _FILMED_PLACE.sub("", phrase)))
