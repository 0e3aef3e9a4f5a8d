"""What can be checked of the images without a Docker engine."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from videoprose.pipeline.cli.parser import parse_arguments

ROOT = Path(__file__).parents[1]
COMPOSE = ROOT / "docker/compose.yaml"
SERVICES = yaml.safe_load(COMPOSE.read_text())["services"]
STAGES = dict(re.findall(r"(?ms)^FROM \S+ AS (\w+)$(.*?)(?=^FROM|\Z)", (ROOT / "docker/Dockerfile").read_text()))
RAY_SERVICES = sorted(SERVICES.keys() - {"vllm"})
PARSE_RAY_FLAGS = """
import shlex, sys
from ray.scripts.scripts import start
for flags in sys.argv[1:]:
    start.make_context("start", shlex.split(flags))
"""


def test_each_image_that_compose_builds_has_java_and_ends_as_another_user_than_root():
    targets = {service["build"]["target"] for service in SERVICES.values() if "build" in service}
    assert targets == {"cpu", "cuda"}
    for target in targets:
        assert "default-jre-headless" in STAGES["base"]
        assert f"install.sh {target}" in STAGES[target]
        assert re.findall(r"(?m)^USER (\w+)", STAGES[target])[-1] == "videoprose"


def test_the_build_context_holds_all_that_the_package_is_made_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    sent = set(re.findall(r"(?m)^!(.+)", (ROOT / "docker/Dockerfile.dockerignore").read_text()))
    assert sent >= {*project["tool"]["setuptools"]["package-dir"].values(), project["project"]["readme"]}
    assert all((ROOT / name).exists() for name in sent)


@pytest.mark.parametrize(("target", "decord"), [("cpu", "yes"), ("cuda", "no")])
def test_what_the_install_script_runs(target, decord, tmp_path):
    for program in ("pip", "python"):
        (tmp_path / program).write_text(f'#!/bin/sh\necho {program} "$@"\n')
        (tmp_path / program).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "WITH_DECORD": decord}
    calls = subprocess.check_output([ROOT / "docker/install.sh", target], env=environment, text=True)
    assert "spacy download en_core_web_sm" in calls
    assert ("whl/cpu" in calls, "uninstall -y decord" in calls) == (target == "cpu", decord == "no")
    assert ("[all,cuda]" in calls) == (target == "cuda")


@pytest.mark.parametrize("name", RAY_SERVICES)
def test_a_service_publishes_nothing_and_shares_the_project(name):
    service = SERVICES[name]
    assert not service.keys() & {"ports", "network_mode", "privileged", "user"}
    assert service["environment"]["RAY_AUTH_MODE"] == "token"
    assert service["volumes"] == SERVICES["head"]["volumes"]


def test_the_services_use_flags_that_ray_has():
    commands = [shlex.split(re.sub(r"\$\{\w+:-(\w+)\}", r"\1", SERVICES[name]["command"])) for name in RAY_SERVICES]
    assert {tuple(words[:2]) for words in commands} == {("ray", "start")}
    subprocess.run([sys.executable, "-c", PARSE_RAY_FLAGS, *(shlex.join(words[2:]) for words in commands)], check=True)


def test_vllm_publishes_nothing_shares_its_key_and_gets_no_other():
    server, head = SERVICES["vllm"], SERVICES["head"]["environment"]
    assert (server["profiles"], server.keys() & {"ports", "network_mode", "privileged"}) == (["vllm"], set())
    assert {name for name in server["environment"] if "KEY" in name or "AWS" in name} == {"VLLM_API_KEY"}
    assert [head[name] for name in ("VLLM_API_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL")] == [None] * 3


def test_vllm_starts_with_few_enough_sequences_for_a_hybrid_model_on_one_card():
    assert "--max-num-seqs=${VLLM_MAX_NUM_SEQS:-16}" in SERVICES["vllm"]["command"]


def has_compose():
    return (
        shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )


@pytest.mark.skipif(not has_compose(), reason="Docker's compose plugin is not installed")
def test_compose_accepts_the_file(tmp_path):
    command = ["docker", "compose", "-f", COMPOSE, "--profile", "gpu", "--profile", "vllm", "config", "--services"]
    environment = os.environ | {"PROJECT": str(tmp_path), "RAY_AUTH_TOKEN": "secret"}
    assert set(subprocess.check_output(command, env=environment, text=True).split()) == set(SERVICES)


def test_the_api_is_published_on_loopback_with_a_token_and_takes_paths_only_from_a_read_only_folder():
    text = (ROOT / "docker/serve.yaml").read_text()
    service = yaml.safe_load(re.sub(r"\$\{\w+:-(.*?)\}", r"\1", text))["services"]["serve"]
    program, *arguments = shlex.split(service["command"])
    options = parse_arguments(arguments)
    assert (program, service["ports"]) == ("pipeline", [f"127.0.0.1:8765:{options.port}"])
    assert service["environment"]["VIDEOPROSE_TOKEN"].startswith("${VIDEOPROSE_TOKEN:?")
    mounts = [volume.rpartition("}:")[2] for volume in service["volumes"]]
    assert {str(options.out), *(f"{folder}:ro" for folder in options.allow)} <= set(mounts)
    assert yaml.safe_load(text)["services"]["serve"]["build"] == SERVICES["head"]["build"]
