"""A detailed caption (--describe detailed): the subject, the action, the setting and the camera, as one paragraph.

A few frames hardly show how a camera moves, so that part is measured, and not left to the model.
"""

import re

from videoprose.models.measures import Measures
from videoprose.models.pretrained.model import Completion
from videoprose.models.text.prose import as_sentence, first_sentence, whole_answer

MORE_TOKENS = 200  # than a sentence may have
PROMPT = (
    "These frames are from one shot of a video, in order. Describe it in one paragraph of 50 to 100 words, in the "
    "present tense: the subject and how it looks, what it does, the setting and its light, and how the shot is framed. "
    "Begin with the subject. Say only what can be seen, and don't mention the video or the frames."
)

_MOVEMENTS = {"still": "is still", "unsteady": "is unsteady", "pan": "pans", "tilt": "tilts", "zoom": "zooms"}
_CONJUNCTION = r"(?:as|while|and|but|before|then|with)"
_MOVES = (
    r"(?:\w+ly |then |is |remains |remaining |stays |staying |holds )*"
    r"(?:pan(?:s|ning)|tilt|zoom|track|doll|follow|mov|push|pull|sweep|shak|static|stationary|still|steady|fixed)"
)
# The camera must be the subject of its clause, so that a man who "holds the camera steady" stays.
_CAMERA_CLAUSE = re.compile(
    rf"(?:^(?:an? )?|[,;] |,? (?={_CONJUNCTION} ))(?:{_CONJUNCTION} )*(?:the )?(?:handheld )?camera {_MOVES}",
    re.IGNORECASE,
)
# What follows such a clause and tells of the scene: "…, she runs", "… as she runs" or "… to reveal a harbour".
_SCENE_AFTER_CLAUSE = re.compile(
    r"(?:[,;] |,? (?:as|while) )(?=(?:he|she|they|the|an?|two|three|several) )"
    r"| (?:across|over|along|past|on|towards?|reveal(?:ing)?|show(?:ing)?|follow(?:s|ing)|track(?:s|ing)) "
    r"(?=(?:an?|two|three|several) )",
    re.IGNORECASE,
)
# What can't stand as a sentence once the camera's clause is gone: "Meanwhile", "Throughout the shot", "As she runs".
_OPENING_PHRASE = re.compile(r"\w*|(?:throughout|during|towards?|after|at|in|as|while|when) [^,]*", re.IGNORECASE)


def camera_sentence(measures: Measures) -> str:
    """Say how the camera was measured to move. Empty if that is unknown."""
    movement = _MOVEMENTS.get(str(measures.get("camera")))
    if movement is None:
        return ""
    return f"The camera {movement} {measures.get('camera_direction', '')}".strip() + "."


def description_prompt(camera: str, is_english: bool) -> str:
    """Return the prompt for a detailed caption. `camera` is in it only if the model must translate it."""
    if camera and not is_english:
        return f'{PROMPT} End with this fact, and say nothing else of how the camera moves: "{camera}"'
    return f"{PROMPT} Say nothing of how the camera moves."


def paragraph_in(answer: Completion) -> str:
    """Return an answer's sentences as one paragraph, without lead-ins such as "The video shows".

    A sentence that the limit of tokens cut short is left out.
    """
    sentences = _sentences(whole_answer(answer.text))
    return " ".join(sentences if answer.is_finished else sentences[:-1])


def with_camera(paragraph: str, camera: str) -> str:
    """End an English paragraph with the measured `camera` sentence, in place of any guesses about its movement.

    If the paragraph holds nothing else, it stays as it is.
    """
    about_the_scene = " ".join(filter(None, map(_without_camera_movement, _sentences(paragraph))))
    return f"{about_the_scene or paragraph} {camera}".strip()


def _without_camera_movement(sentence: str) -> str:
    """Return what a sentence says of the scene: what precedes its clause on the camera, or else what follows that."""
    clause = _CAMERA_CLAUSE.search(sentence)
    if clause is None:
        return sentence
    before = sentence[: clause.start()]
    if not _OPENING_PHRASE.fullmatch(before):
        return as_sentence(before)
    scene = _SCENE_AFTER_CLAUSE.search(sentence, clause.start() + clause[0].lower().index("camera"))
    return _without_camera_movement(as_sentence(sentence[scene.end() :])) if scene else ""


def _sentences(text: str) -> list[str]:
    sentences = []
    while text.strip():
        sentence, text = first_sentence(text)
        sentences.append(sentence)
    return list(filter(None, sentences))
