import ast
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ["common", "extract", "models", "eval", "pipeline"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".") for alias in node.names)


def test_only_the_pipeline_joins_the_libraries_and_only_its_executors_know_ray():
    for package in PACKAGES:
        allowed = set(PACKAGES) if package == "pipeline" else {package, "common"}
        for path in (ROOT / package).rglob("*.py"):
            assert {name[1] for name in imports(path) if name[0] == "videoprose"} <= allowed, path
            assert path.parent.name == "executors" or all(name[0] != "ray" for name in imports(path)), path


def run(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
def test_installed_outside_the_checkout_it_runs_the_same_job(source, fresh, finished_project, tmp_path):
    copy, venv = tmp_path / "source", tmp_path / "venv"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, copy / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, copy)
        (target,) = tmp_path.glob("*.whl")
    else:
        run("git", "init", copy)
        run("git", "add", ".", cwd=copy)
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test", cwd=copy)
        target = f"git+{copy.as_uri()}"

    # The dependencies are borrowed through a path file, which leaves this checkout's editable install out.
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(venv / "bin/python", "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", target)
    shutil.rmtree(copy)
    assert str(venv) in run(venv / "bin/python", "-c", "import videoprose.eval as e; print(e.__file__)", cwd=tmp_path)
    run("env", "PATH=", venv / "bin/pipeline", "run", cwd=fresh.root)
    assert (fresh.weights(), fresh.captions()) == (finished_project.weights(), finished_project.captions())
    run(venv / "bin/pipeline", "init", "--preset", "msvd", cwd=tmp_path)
