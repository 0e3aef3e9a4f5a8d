"""A detailed caption (--describe detailed): the subject, the action, the setting and the camera, as one paragraph.

A few frames hardly show how a camera moves, so that part is measured, and not left to the model.
"""

import re

from videoprose.models.measures import Measures
from videoprose.models.pretrained.model import Completion
from videoprose.models.text.prose import first_sentence, whole_answer

MORE_TOKENS = 200  # than a sentence may have
PROMPT = (
    "These frames are from one shot of a video, in order. Describe it in one paragraph of 50 to 100 words, in the "
    "present tense: the subject and how it looks, what it does, the setting and its light, and how the shot is framed. "
    "Begin with the subject. Say only what can be seen, and don't mention the video or the frames."
)

_MOVEMENTS = {"still": "is still", "unsteady": "is unsteady", "pan": "pans", "tilt": "tilts", "zoom": "zooms"}
_CAMERA_MOVEMENT = re.compile(
    r"\bcamera (?:\w+ly |then |is |remains |stays )*"
    r"(?:pan(?:s|ning)|tilt|zoom|track|doll|follow|mov|push|pull|sweep|shak|static|stationary|still|steady|fixed)",
    re.IGNORECASE,
)


def camera_sentence(measures: Measures) -> str:
    """Say how the camera was measured to move. Empty if that is unknown."""
    movement = _MOVEMENTS.get(str(measures.get("camera")))
    if movement is None:
        return ""
    return f"The camera {movement} {measures.get('camera_direction', '')}".strip() + "."


def description_prompt(camera: str, is_english: bool) -> str:
    """In English the `camera` sentence is added afterwards. In another language the model has to translate it."""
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

    The first sentence stays in any case, since it names the subject.
    """
    sentences = _sentences(paragraph)
    others = [sentence for sentence in sentences[1:] if not _CAMERA_MOVEMENT.search(sentence)]
    return " ".join([*sentences[:1], *others, camera]).strip()


def _sentences(text: str) -> list[str]:
    sentences = []
    while text.strip():
        sentence, text = first_sentence(text)
        sentences.append(sentence)
    return list(filter(None, sentences))
