"""What is said in a stretch of sound. Voice detection comes first, since Whisper invents words for silence."""

import warnings
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from videoprose.common.errors import UsageError, UserError, first_line, missing_extra
from videoprose.common.hub import NO_REMOTE_CODE
from videoprose.common.spans import Cue

SAMPLE_RATE = 16_000
LONGEST_UTTERANCE_SECONDS = 15
PAUSE_MILLISECONDS = 500  # that ends an utterance
PADDING_MILLISECONDS = 150
# More than anyone says, so they only stop a decoder that loops. Whisper spells other scripts with up to 26 a second.
ENGLISH_TOKENS_PER_SECOND, TOKENS_PER_SECOND = 12, 30
OPENING_TOKENS = 4  # that name the language and the task
UTTERANCES_PER_BATCH = 8


class Transcriber:
    def __init__(self, folder: Path, language: str | None, device: torch.device) -> None:
        threads = torch.get_num_threads()
        with missing_extra("speech"):
            import silero_vad
        torch.set_num_threads(threads)  # importing it sets them to one
        with warnings.catch_warnings(action="ignore"):  # it uses calls that PyTorch marks as deprecated
            self._vad, self._detector = silero_vad, silero_vad.load_silero_vad()
        self._folder, self._language, self._device = folder, language, device

    @torch.inference_mode()
    def transcribe(self, samples: NDArray[np.int16]) -> tuple[list[Cue], str | None]:
        """Return each utterance's words and times, and the language of most of them."""
        sound = (samples / np.float32(2**15)).astype(np.float32)
        spans = self._utterances(sound)
        cues = []
        languages: Counter[str] = Counter()
        for at in range(0, len(spans), UTTERANCES_PER_BATCH):
            batch = spans[at : at + UTTERANCES_PER_BATCH]
            texts, language = self._words([sound[start:end] for start, end in batch])
            languages[language] += len(batch)
            for text, (start, end) in zip(texts, batch, strict=True):
                if any(map(str.isalnum, text)):
                    cues.append((" ".join(text.split()), start / SAMPLE_RATE, end / SAMPLE_RATE))
        return cues, max(languages, key=languages.__getitem__) if cues else None

    def _utterances(self, sound: NDArray[np.float32]) -> list[tuple[int, int]]:
        """Return the ranges of samples in which there is a voice."""
        if not sound.any():
            return []
        found = self._vad.get_speech_timestamps(
            torch.from_numpy(sound),
            self._detector,
            max_speech_duration_s=LONGEST_UTTERANCE_SECONDS,
            min_silence_duration_ms=PAUSE_MILLISECONDS,
            speech_pad_ms=PADDING_MILLISECONDS,
        )
        return [(each["start"], each["end"]) for each in found]

    def _words(self, utterances: list[NDArray[np.float32]]) -> tuple[list[str], str]:
        """Return the text of each utterance, and their language."""
        processor, model = self._whisper
        inputs = processor(utterances, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(model.device, model.dtype)
        encoded = model.get_encoder()(inputs["input_features"])
        language, options = "en", {}
        if getattr(model.generation_config, "is_multilingual", False):
            language = self._language or self._likeliest_language(encoded, list(map(len, utterances)))
            options = {"language": language, "task": "transcribe"}
        rate = ENGLISH_TOKENS_PER_SECOND if language.lower() in ("en", "english") else TOKENS_PER_SECOND
        most = min(
            10 + rate * max(map(len, utterances)) // SAMPLE_RATE, model.config.max_target_positions - OPENING_TOKENS
        )
        try:
            tokens = model.generate(encoder_outputs=encoded, max_new_tokens=most, **options)
        except ValueError as error:
            raise UsageError(f"Whisper refuses speech.language: {first_line(error)}") from error
        return processor.batch_decode(tokens, skip_special_tokens=True), language

    def _likeliest_language(self, encoded: Any, lengths: list[int]) -> str:
        """Detect the language by a vote of the utterances, since one short utterance is easily mistaken."""
        processor, model = self._whisper
        votes: Counter[int] = Counter()
        for token, length in zip(model.detect_language(encoder_outputs=encoded).tolist(), lengths, strict=True):
            votes[token] += length
        return str(processor.tokenizer.convert_ids_to_tokens(votes.most_common(1)[0][0])).strip("<|>")

    @cached_property
    def _whisper(self) -> tuple[Any, Any]:
        """Whisper's processor and model, which are loaded only once there is a voice."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        loader: Any = transformers.WhisperForConditionalGeneration
        dtype = torch.float16 if self._device.type == "cuda" else torch.float32
        try:
            model, report = loader.from_pretrained(
                self._folder, dtype=dtype, output_loading_info=True, **NO_REMOTE_CODE
            )
            if report["missing_keys"]:
                raise ValueError("some of Whisper's weights are missing")
            return transformers.WhisperProcessor.from_pretrained(self._folder), model.to(self._device)
        except (OSError, ValueError, RuntimeError) as error:
            raise UserError(f"Can't load {self._folder}: {first_line(error)}\nspeech.model takes a Whisper.") from error


class TranscriptEncoder:
    """Embeds a sentence as the mean of its tokens' states, at unit length."""

    def __init__(self, folder: Path) -> None:
        import transformers

        transformers.logging.disable_progress_bar()
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
        self._network = transformers.AutoModel.from_pretrained(folder, **NO_REMOTE_CODE).float()

    @torch.inference_mode()
    def features(self, cues: Sequence[Cue], times: NDArray[np.float64]) -> NDArray[np.float16]:
        """Return for each time the embedding of what is being said or has just been, and otherwise zeros."""
        features = np.zeros((len(times), self._network.config.hidden_size), np.float16)
        for text, start, end in cues:
            states = self._network(**self._tokenizer(text, truncation=True, return_tensors="pt")).last_hidden_state
            first = min(int(times.searchsorted(start)), len(times) - 1)
            stop = max(first + 1, times.searchsorted(end))
            features[first:stop] = torch.nn.functional.normalize(states.mean(1)).numpy()
        return features
