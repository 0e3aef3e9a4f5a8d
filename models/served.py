"""A vision-language model behind an OpenAI-compatible endpoint, which answers the calls that a local one does."""

import base64
import io
import json
import math
import os
import re
import ssl
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self
from urllib.parse import urlsplit

import numpy as np
from PIL import Image
from pydantic import Field, field_validator

from videoprose.common.arrays import Pixels
from videoprose.common.errors import UserError, first_line, missing_extra
from videoprose.common.settings import Settings
from videoprose.models.pretrained.generator import CaptionGenerator
from videoprose.models.pretrained.model import Completion, Conversation, Model, Sampling

JPEG_QUALITY = 85
PROBE_TOKENS = 16  # the fewest that some servers allow
# About the most that the trial request costs if each of its pictures is replaced by a placeholder.
PROBE_TEXT_TOKENS, PLACEHOLDER_TOKENS = 60, 10
PROMPT = "These frames are from one scene of a video, in order. Say what happens in one short sentence."
OPENAI = "https://api.openai.com/v1"
PLAIN_HEADERS = {"accept", "accept-encoding", "connection", "content-length", "content-type", "host", "user-agent"}
_REFUSAL = re.compile(
    r"(I['’]?m |I am )?sorry\b|I apologi[sz]e|As an AI"
    r"|(Unfortunately,? )?I(['’]m| am)? (can(not|['’]t)|won['’]t|un|not )",
    re.IGNORECASE,
)
# To a user's own question, "I can't see a dog" is an answer.
_PLAIN_REFUSAL = re.compile(
    r"((I['’]?m |I am )?sorry,? (but )?)?I(['’]m| am)? (can(not|['’]t)|won['’]t|(un|not )able to) (help|assist|comply)",
    re.IGNORECASE,
)
_UNWANTED = re.compile(
    r"unsupported|not (support|permitted|allowed)|deprecated|unrecognized|unknown (param|field)", re.I
)
_NO_SCHEMAS = re.compile(r"response.?format|json.?schema|structured output", re.I)
_OUT_OF_TOKENS = re.compile(r"output limit was reached|higher max_tokens", re.I)  # as a thinking model's probe may be
_TAKES_NO_IMAGES = re.compile(r"mmproj|image.{0,30}not support|not (support|a).{0,20}(image|multi.?modal|vision)", re.I)
_WRONG_VALUE = re.compile(r"(unsupported|invalid).value|supported values", re.I)  # which only its user can choose
_FLAGGED = re.compile(r"flagged|moderation|content.{0,10}(policy|filter)", re.I)
_BAD_KEY = re.compile(  # which Gemini reports as a 400
    r"api.?key.{0,10}(not valid|invalid|expired)|(valid|incorrect) api.?key|invalid auth", re.I
)
_PAST_THE_CONTEXT = re.compile(r"exceeds? the (available )?context|maximum context length|maximum model length", re.I)
_MORE_CONTEXT = "send fewer or smaller frames, or raise llama.cpp's --ctx-size or vLLM's --max-model-len"
_TOO_MANY_IMAGES = re.compile(
    r"at most \d+ image|image.{0,40}(limit|exceed)|too many images|only .{0,20}one image", re.I
)

TIMED_OUT, BUSY, BROKEN_OFF = "got no answer within", "was turned down by the server for now", "the server broke off"


class ServerDownError(UserError):
    """The server can't be reached, or says that it can't answer for now."""


def is_temporary(failure: str) -> bool:
    """Tell whether a video's failure was the server's, so that the same request may succeed later."""
    return any(phrase in failure for phrase in (TIMED_OUT, BUSY, BROKEN_OFF))


def is_rate_limit(failure: str) -> bool:
    """Tell whether a video failed because the server wants fewer requests."""
    return f"{BUSY} (Error code: 429" in failure


class ServedSettings(Settings):
    """A vision-language model on an OpenAI-compatible server."""

    endpoint: str | None = None
    """The server's URL, such as http://localhost:8000/v1. Frames are sent to it. --endpoint sets it."""
    model: str | None = None
    """The server's name for the model. --model sets it."""
    key_variable: str | None = Field(None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The name of the environment variable that holds the server's API key. With null, OPENAI_API_KEY is sent to OpenAI
    or to the server in OPENAI_BASE_URL, and other servers get no key."""
    prompt: str = Field(PROMPT, min_length=1)
    """The prompt for each segment. The answer to the default prompt is trimmed to one sentence; the answer to your own
    is kept whole."""
    frames_per_event: int = Field(4, ge=1, le=64)
    """How many frames of a segment are sent in each request."""
    frame_size: int = Field(448, ge=16, le=2160)
    """Frames are scaled down until their shorter side is at most this many pixels."""
    max_frames: int | None = Field(None, ge=1)
    """The most frames that are sent of one video. Segments are merged to stay within it. null means no limit."""
    event_price: float = Field(1.5, gt=0)
    """The penalty for each boundary between segments, as in pretrained.event_price. Lower values give more segments."""
    max_tokens: int = Field(300, ge=1)
    """The most tokens in an answer. One that reaches this limit counts as failed. A reasoning model needs several
    thousand."""
    samples: int = Field(1, ge=1, le=48)
    """How many captions are requested for each segment. The one that best matches the frames is kept. Each is a
    separate request, and is billed as one."""
    fields: str | None = None
    """Extra fields for the body of each request, as JSON, such as '{"reasoning_effort": "none"}'."""
    requests: int = Field(8, ge=1, le=256)
    """The most concurrent requests."""
    timeout: float = Field(120, gt=0)
    """How many seconds to wait for an answer."""
    retries: int = Field(6, ge=0)
    """How often to retry a request that was rate-limited, timed out or lost. The Retry-After header is honoured."""

    @field_validator("endpoint")
    @classmethod
    def _is_plain_url(cls, endpoint: str | None) -> str | None:
        if endpoint is not None and re.search(r"[@?]", endpoint):  # not a ValueError, whose message would repeat it
            raise UserError(
                "served.endpoint must not hold a password or a query string. Put the key in an environment variable, "
                "and name that with --set served.key_variable=NAME."
            )
        if endpoint is not None and not re.match(r"https?://[^/]", endpoint):
            raise ValueError("it should be a URL such as http://localhost:8000/v1")
        return endpoint and endpoint.rstrip("/")

    @field_validator("fields")
    @classmethod
    def _is_object(cls, text: str | None) -> str | None:
        """Return the JSON in one spelling, since it enters a cache key."""
        if text is None:
            return None
        with suppress(ValueError):
            fields = json.loads(text)
            if isinstance(fields, dict) and fields.keys().isdisjoint(["model", "messages", "stream"]):
                return json.dumps(fields, sort_keys=True)
        raise ValueError('it should be a JSON object such as {"top_p": 0.9}, without model, messages or stream')

    @property
    def generator(self) -> CaptionGenerator:
        return CaptionGenerator(
            self.prompt, "first sentence" if self.prompt == PROMPT else "all", self.max_tokens, self.samples
        )


def same_origin(first: str, second: str) -> bool:
    def origin(address: str) -> tuple[str, str]:
        scheme, place = urlsplit(address.lower())[:2]
        return scheme, place.removesuffix(":443" if scheme == "https" else ":80")

    return origin(first) == origin(second)


@dataclass(frozen=True)
class Key:
    """Read where the command runs, since a cluster's workers have another environment."""

    variable: str
    is_home: bool  # whether the endpoint is the one that the OPENAI_ variables were set for
    secret: str | None = field(repr=False)

    @classmethod
    def of(cls, settings: ServedSettings) -> Self:
        is_home = same_origin(str(settings.endpoint), os.environ.get("OPENAI_BASE_URL") or OPENAI)
        variable = settings.key_variable or ("OPENAI_API_KEY" if is_home else "")
        return cls(variable, is_home, os.environ.get(variable))


@cache
def _ssl_context() -> ssl.SSLContext:
    """Return the client's default context. Each thread has a client, and reading the certificates is slow."""
    import httpx2

    return httpx2.create_ssl_context()


class ServedModel(Model):
    def __init__(self, settings: ServedSettings, key: Key) -> None:
        with missing_extra("served"):
            import openai
        assert settings.endpoint  # or the client would take its public default
        self._openai, self._settings, self._key, self._key_variable = openai, settings, key.secret, key.variable
        hooks: dict[str, list[Any]] = {
            "request": [] if key.is_home else [self._keep_secrets],
            "response": [_set_status],
        }
        self._client: Any = openai.OpenAI(
            base_url=settings.endpoint,
            api_key=self._key or "none",
            timeout=settings.timeout,
            http_client=openai.DefaultHttpxClient(event_hooks=hooks, verify=_ssl_context()),
        )
        self._tokens = [0, 0]
        self._dropped: list[str] = []

    def check(self) -> None:
        """Send a trial request. It has pictures, since a server may have loaded a model without its vision tower."""
        trial = self._trial()
        try:
            reply = self._ask(trial, retries=1, max_tokens=PROBE_TOKENS)
            if _choice_in(reply) is None:
                raise ValueError("its reply is not a chat completion")
            tokens_read = getattr(getattr(reply, "usage", None), "prompt_tokens", None)
            read_little = tokens_read and tokens_read < PROBE_TEXT_TOKENS + PLACEHOLDER_TOKENS * len(trial.frames)
            if read_little and self._is_blind():
                raise ValueError("it gives the same answer for different pictures, so images are not supported")
        except (self._openai.RateLimitError, self._openai.APITimeoutError):  # it is there, and busy
            pass
        except (self._openai.OpenAIError, ValueError) as error:
            if not _OUT_OF_TOKENS.search(str(error)):
                raise self._hopeless(error) from None

    def is_answering(self) -> bool:
        """Tell whether the server answers a trial request now, at the first attempt."""
        try:
            return _choice_in(self._ask(self._trial(), retries=0, max_tokens=PROBE_TOKENS)) is not None
        except (self._openai.OpenAIError, ValueError) as error:
            return bool(_OUT_OF_TOKENS.search(str(error)))

    def generate(self, conversations: Sequence[Conversation], sampling: Sampling) -> list[list[Completion]]:
        options: dict[str, Any] = {"max_tokens": sampling.max_tokens}
        if sampling.json_schema:
            schema = {"name": "answer", "strict": True, "schema": json.loads(sampling.json_schema)}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        return [
            [self._answer(each, **options, temperature=heat) for heat in sampling.temperatures]
            for each in conversations
        ]

    def score(self, conversations: Sequence[Conversation], answers: Sequence[Sequence[str]]) -> list[list[float]]:
        return [scores for scores, _ in self.score_and_answer(conversations, answers)]

    def score_and_answer(
        self, conversations: Sequence[Conversation], answers: Sequence[Sequence[str]]
    ) -> list[tuple[list[float], Completion | None]]:
        """Score one-word answers by the likeliest first tokens, which are all that servers report."""
        results = []
        for conversation, some in zip(conversations, answers, strict=True):
            reply = self._reply(conversation, max_tokens=PROBE_TOKENS, temperature=0, logprobs=True, top_logprobs=20)
            likeliest = [each for token in _tokens_in(reply)[:1] for each in token.top_logprobs or ()]
            found = ([each.logprob for each in likeliest if each.token.strip() == answer] for answer in some)
            scores = [float(np.logaddexp.reduce(each)) if each else math.nan for each in found]
            written = reply if isinstance(reply, Completion) else _read(reply, self._settings)
            results.append((scores, None if written.problem else written))
        return results

    def account(self) -> dict[str, Any]:
        """Return the tokens read and written since the last call, and the fields that the server would not take."""
        tokens, self._tokens = self._tokens, [0, 0]
        return {"tokens": tokens, **({"dropped": list(self._dropped)} if self._dropped else {})}

    def close(self) -> None:
        self._client.close()

    def _trial(self) -> Conversation:
        return Conversation("Say OK.", [np.zeros((64, 64, 3), np.uint8)] * self._settings.frames_per_event)

    def _is_blind(self) -> bool:
        """Tell whether red and blue get one answer. Ollama drops a text model's pictures without an error."""
        answers = []
        for colour in ((255, 0, 0), (0, 0, 255)):
            shown = Conversation("What colour is this picture?", [np.full((64, 64, 3), colour, np.uint8)])
            reply = self._ask(shown, retries=1, max_tokens=3 * PROBE_TOKENS, temperature=0)
            answers.append(getattr(getattr(_choice_in(reply), "message", None), "content", None))
        return bool(answers[0]) and answers[0] == answers[1]

    def _keep_secrets(self, request: Any) -> None:
        """Remove the headers that the client fills from the OPENAI_ variables, which were set for another host."""
        for name in set(request.headers) - PLAIN_HEADERS:
            del request.headers[name]
        if self._key and same_origin(str(request.url), str(self._settings.endpoint)):  # it may be a redirect
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _answer(self, conversation: Conversation, **options: Any) -> Completion:
        reply = self._reply(conversation, **options)
        return reply if isinstance(reply, Completion) else _read(reply, self._settings)

    def _reply(self, conversation: Conversation, **options: Any) -> Any:
        """Return the server's reply, or else a `Completion` with the problem."""
        openai = self._openai
        try:
            reply = self._ask(conversation, self._settings.retries, **options)
        except openai.APITimeoutError:
            return Completion(problem=f"{TIMED_OUT} {self._settings.timeout:g} s; raise served.timeout")
        except openai.APIStatusError as error:
            is_flagged = error.status_code == 403 and _FLAGGED.search(error.message)  # of this input alone
            is_for_all = error.status_code in (402, 403, 404) and not is_flagged
            if is_for_all or _refuses_key(error) or _TOO_MANY_IMAGES.search(error.message):
                raise self._hopeless(error) from None
            way_out = "try --retry-failed"
            if _PAST_THE_CONTEXT.search(error.message):
                way_out = f"{_MORE_CONTEXT}, and then {way_out}"
            outcome = BUSY if _is_busy(error) else "was turned down by the server"
            return Completion(problem=f"{outcome} ({self._without_key(error)}); {way_out}")
        except openai.APIConnectionError as error:
            raise self._hopeless(error) from None
        except ValueError:
            return None
        for number, kind in enumerate(("prompt_tokens", "completion_tokens")):
            self._tokens[number] += getattr(getattr(reply, "usage", None), kind, 0) or 0
        return reply

    def _ask(self, conversation: Conversation, retries: int, **options: Any) -> Any:
        addresses = (_data_address(frame, self._settings.frame_size) for frame in conversation.frames)
        pictures = [{"type": "image_url", "image_url": {"url": address}} for address in addresses]
        messages = [{"role": "user", "content": [*pictures, {"type": "text", "text": conversation.text}]}]
        create = self._client.with_options(max_retries=retries).chat.completions.create
        own = json.loads(self._settings.fields or "{}")
        options |= own
        while True:
            if "max_tokens" in self._dropped:  # reasoning models have another name for it
                options.setdefault("max_completion_tokens", options["max_tokens"])
            fields = {name: value for name, value in options.items() if name not in self._dropped}
            try:
                return create(model=self._settings.model, messages=messages, extra_body=fields)
            except self._openai.APIStatusError as error:
                _add_cause(error)
                name = _unwanted_in(error, fields)
                if name is None or (name in own and _WRONG_VALUE.search(f"{error.code} {error.message}")):
                    raise
                self._dropped.append(name)

    def _hopeless(self, error: Any) -> UserError:
        settings = self._settings
        if _refuses_key(error):  # whose message may quote part of the key
            if self._key_variable:
                return UserError(f"{settings.endpoint} refuses the key. Put the right one in {self._key_variable}.")
            return UserError(
                f"{settings.endpoint} wants a key, and none was given for it. "
                "Put it in an environment variable, and name that with --set served.key_variable=NAME."
            )
        way_out = "Check --model, and that the server is running at --endpoint, which usually ends in /v1."
        if _TOO_MANY_IMAGES.search(str(error)):
            way_out = "Lower served.frames_per_event, or start vLLM with a higher --limit-mm-per-prompt."
        elif _PAST_THE_CONTEXT.search(str(error)):
            way_out = f"To fit its context, {_MORE_CONTEXT}."
        elif _WRONG_VALUE.search(str(error)):
            way_out = "Change served.fields."
        elif _TAKES_NO_IMAGES.search(str(error)):
            way_out = "Choose a model that takes pictures. llama.cpp needs its projector, with --mmproj."
        is_down = isinstance(error, self._openai.APIConnectionError) or _is_busy(error)
        return (ServerDownError if is_down else UserError)(
            f"{settings.model} at {settings.endpoint} can't be used: {self._without_key(error)}\n{way_out} "
            "Finished answers are kept."
        )

    def _without_key(self, error: Exception) -> str:
        return (first_line(error).replace(self._key, "…") if self._key else first_line(error))[:300]


def _set_status(response: Any) -> None:
    """Give a status to an error in a reply's body, where a gateway that has begun its answer must put it."""
    with suppress(ValueError, AttributeError):
        problem = json.loads(response.read()).get("error") if response.status_code == 200 else None
        if problem:
            code = str(problem.get("code")) if isinstance(problem, dict) else ""
            response.status_code = int(code) if re.fullmatch(r"[45]\d\d", code) else 502


def _add_cause(error: Any) -> None:
    """Put the body into an error's message, which the client does only for OpenAI's form. Gemini's is a list."""
    if error.body and error.message == f"Error code: {error.status_code}":
        error.message += f" - {error.body}"
        error.args = (error.message,)


def _is_busy(error: Any) -> bool:
    status = getattr(error, "status_code", 0)
    return status in (408, 429) or status >= 500


def _refuses_key(error: Any) -> bool:
    status = getattr(error, "status_code", None)
    return status == 401 or (status in (400, 403) and bool(_BAD_KEY.search(error.message)))


def _unwanted_in(error: Any, fields: Collection[str]) -> str | None:
    """Return the field that an error refuses, if any. Servers refuse probabilities under several statuses."""
    if error.status_code in (400, 403, 422, 501) and re.search("log.?prob", error.message, re.I):
        return next((name for name in ("top_logprobs", "logprobs") if name in fields), None)
    if error.status_code in (400, 422, 501) and "response_format" in fields and _NO_SCHEMAS.search(error.message):
        return "response_format"
    if error.status_code not in (400, 422) or not _UNWANTED.search(f"{error.code} {error.message}"):
        return None
    names = [error.param] if error.param in fields else re.findall(r"\w+", error.message)
    return next((name for name in names if name in fields), None)


def _choice_in(reply: Any) -> Any:
    return next(iter(getattr(reply, "choices", None) or ()), None)


def _tokens_in(reply: Any) -> list[Any]:
    return list(getattr(getattr(_choice_in(reply), "logprobs", None), "content", None) or ())


def _read(reply: Any, settings: ServedSettings) -> Completion:
    message, ending = (getattr(_choice_in(reply), name, None) for name in ("message", "finish_reason"))
    content = getattr(message, "content", None)
    text = content if isinstance(content, str) else ""
    caption, refusal = settings.generator.caption(text), _REFUSAL if settings.prompt == PROMPT else _PLAIN_REFUSAL
    if ending == "length":
        return Completion(
            problem="got an answer that was cut off; raise served.max_tokens, or limit its thinking in served.fields"
        )
    if ending in ("error", "abort"):
        return Completion(problem=f"got an answer that {BROKEN_OFF}; try --retry-failed")
    if ending == "content_filter" or getattr(message, "refusal", None) or refusal.match(caption):
        return Completion(problem="was refused by the model; try another served.prompt")
    if not caption:
        return Completion(problem="got an empty answer; try another served.prompt")
    return Completion(text, tuple(token.logprob for token in _tokens_in(reply) if token.logprob is not None))


def _data_address(frame: Pixels, short_side: int) -> str:
    picture, scale = Image.fromarray(frame), short_side / min(frame.shape[:2])
    picture.thumbnail((scale * picture.width, scale * picture.height))  # which never enlarges
    buffer = io.BytesIO()
    picture.save(buffer, "jpeg", quality=JPEG_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
