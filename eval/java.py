"""The two Java programs that pycocoevalcap ships, run directly.

Its own wrappers write into the install folder, hang on a newline, and fail under a decimal-comma locale.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pycocoevalcap.meteor import meteor as meteor_module
from pycocoevalcap.tokenizer import ptbtokenizer

INSTALL_HINT = "install Java (apt install default-jre-headless, or brew install openjdk) and score again"


class JavaUnavailableError(Exception):
    pass


def _java() -> list[str]:
    if (program := shutil.which("java")) is None:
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


def meteor(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> tuple[float, list[float]]:
    """The corpus score and each video's, from 0 to 1."""
    jar = Path(meteor_module.__file__).with_name(meteor_module.METEOR_JAR)
    command = [*_java(), "-Xmx2G", "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"]
    with tempfile.TemporaryFile("w+", errors="replace") as stderr:
        try:
            with subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, encoding="utf-8"
            ) as process:

                def ask(fields: Sequence[str], answers: int = 1) -> list[str]:
                    assert process.stdin is not None
                    assert process.stdout is not None
                    print(" ||| ".join(field.replace("|||", "") for field in fields), file=process.stdin, flush=True)
                    return [process.stdout.readline().strip() for _ in range(answers)]

                pairs = zip(predictions, references, strict=True)
                statistics = [ask(["SCORE", *texts, prediction])[0] for prediction, texts in pairs]
                *each, overall = map(float, ask(["EVAL", *statistics], len(statistics) + 1))
        except (OSError, ValueError) as error:
            stderr.seek(0)
            raise _failure(stderr.read()) from error
    return overall, each
