"""The two Java programs that pycocoevalcap ships, run directly.

Its own wrappers write into the install folder, hang on a newline, and fail under a decimal-comma locale.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Self

from pycocoevalcap.meteor import meteor as meteor_module
from pycocoevalcap.tokenizer import ptbtokenizer

INSTALL_HINT = "install Java (apt install default-jre-headless, or brew install openjdk) and score again"


class JavaUnavailableError(Exception):
    """A Java program can't be run, or is turned off. The message says why a score is missing."""


def _java() -> list[str]:
    program = shutil.which("java")
    if program is None:
        raise JavaUnavailableError(f"needs Java, which is not on the PATH: {INSTALL_HINT}")
    return [program, "-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]


def _failure(stderr: str) -> JavaUnavailableError:
    cause = next((line for line in stderr.splitlines() if line and not line.startswith("Picked up")), "no message")
    return JavaUnavailableError(f"needs Java, which failed ({cause}): {INSTALL_HINT}")


def ptb_tokenize(texts: Sequence[str]) -> list[list[str]]:
    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    command = [*_java(), "-cp", str(jar), "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    one_per_line = "".join(" ".join(text.split()) + "\n" for text in texts)
    result = subprocess.run(command, input=one_per_line, capture_output=True, encoding="utf-8", errors="replace")
    lines = result.stdout.split("\n")[:-1]
    if result.returncode or len(lines) != len(texts):
        raise _failure(result.stderr)
    return [[word for word in line.split(" ") if word and word not in ptbtokenizer.PUNCTUATIONS] for line in lines]


class Meteor:
    """One METEOR process for any number of questions, since it takes seconds to start. It starts at the first."""

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError):  # it has died, which the question that found out has reported
            self._open.close()

    def statistics(self, prediction: str, references: Sequence[str]) -> str:
        """Return the counts of one prediction's matches, as `scores` takes them."""
        if not self._enabled:
            raise JavaUnavailableError("evaluate.meteor is false")
        return self._ask(["SCORE", *references, prediction])[0]

    def scores(self, statistics: Sequence[str]) -> tuple[float, list[float]]:
        """Return the score of the corpus and of each text, from 0 to 1."""
        *each, overall = map(float, self._ask(["EVAL", *statistics], len(statistics) + 1))
        return overall, each

    @cached_property
    def _process(self) -> tuple["subprocess.Popen[str]", IO[str]]:
        jar = Path(meteor_module.__file__).with_name(meteor_module.METEOR_JAR)
        command = [*_java(), "-Xmx2G", "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"]
        stderr = self._open.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr, encoding="utf-8")
        return self._open.enter_context(process), stderr

    def _ask(self, fields: Sequence[str], answers: int = 1) -> list[str]:
        process, stderr = self._process
        assert process.stdout is not None
        with suppress(OSError):
            print(" ||| ".join(field.replace("|||", "") for field in fields), file=process.stdin, flush=True)
            lines = [process.stdout.readline().strip() for _ in range(answers)]
            if all(line[:1].isdigit() for line in lines):
                return lines
        stderr.seek(0)
        raise _failure(stderr.read())


def meteor(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> tuple[float, list[float]]:
    """Return METEOR for the corpus and for each video, from 0 to 1."""
    with Meteor() as program:
        return program.scores([program.statistics(*pair) for pair in zip(predictions, references, strict=True)])
