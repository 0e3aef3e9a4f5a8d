"""The benchmarks still run. Their times are not judged here."""

import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
# As on a machine that has PyTorch's libraries and nothing else of ours.
BARE = """
import runpy, sys
sys.meta_path = [finder for finder in sys.meta_path if "videoprose" not in repr(finder)]
sys.path = [entry for entry in sys.path if "editable" not in entry]
sys.modules.update(dict.fromkeys(["pydantic", "av", "decord", "ray", "spacy", "psutil", "platformdirs", "h5py"]))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def python(*arguments, cwd=None):
    result = subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.slow
def test_the_gpu_benchmark_needs_no_install(tmp_path):
    flags = ["--device=cpu", "--random-weights", "--streams=appearance", "--feeders=2", "--batch=8", "--seconds=0"]
    assert "of the CPU's" in python("-c", BARE, BENCHMARKS / "gpu.py", *flags, cwd=tmp_path).stdout


@pytest.mark.slow
def test_every_other_benchmark_imports():
    names = [path.stem for path in BENCHMARKS.glob("*.py") if path.stem != "gpu"]
    assert python("-c", f"import {', '.join(names)}; print('imported')", cwd=BENCHMARKS).stdout == "imported\n"


@pytest.mark.slow
def test_broken_sentences_are_counted_by_their_fault(tmp_path):
    whole = "A man is walking to the car. The man got up. Add the salt."
    broken = "A man in front of the house. A man is walking to the. Two men are talking to a man."
    (tmp_path / "said.csv").write_text(f"video,caption\na,{whole}\nb,{broken}\n")
    assert python(BENCHMARKS / "broken.py", "said.csv", cwd=tmp_path).stdout == (
        "said.csv: 6 sentences; broken 50.0%, no finite verb 16.7%, ends on a function word 16.7%, "
        "brings its actor in again 16.7%\n"
    )
