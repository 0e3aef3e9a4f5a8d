"""A model behind an endpoint: faults against a mock, and the whole against a real server."""

import json
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import transformers
from support.chat_server import KEY, chat_server, refused, said
from support.projects import read_lines, wait_for
from support.videos import write_video

from videoprose.common.hub import model_folder
from videoprose.models.pretrained.model import Conversation, Sampling
from videoprose.models.served import Key, ServedModel, ServedSettings
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.engine import computing
from videoprose.pipeline.engine.executors import in_process
from videoprose.pipeline.engine.worker import usable_cores

CAPTION = ("caption", "--config", "pipeline.yaml", "--set", "features.motion=null", "--executor", "local")
FOUR = [f"raw_videos/v0{number}.mp4" for number in range(4)]
ONE_AT_A_TIME = ("--set", "served.requests=1")


def sentences(project):
    results = json.loads((project / "captions/captions.json").read_text())["results"]
    return [each["sentence"] for video in results.values() for each in video]


def test_it_says_what_leaves_and_what_it_cost_bounds_its_requests_and_pays_once(fresh, server):
    three = threading.Barrier(3, timeout=60)
    server.answer = lambda number, body: (three.wait(), said(f"Caption: Thing {number} happens. More."))[1]
    command = (*CAPTION, "raw_videos", *server.flags, "--set", "served.requests=3")
    result = fresh.pipeline(*command)
    assert result.status == 0, result.err
    assert "48 frames will be sent to" in result.err
    assert "Tokens used: 1200 read and 84 written" in result.err
    assert server.most_in_flight == 3
    assert set(sentences(fresh)) == {f"Thing {number} happens." for number in range(1, 13)}
    assert [part["type"] for part in server.requests[0][1]["messages"][0]["content"]] == ["image_url"] * 4 + ["text"]
    assert (fresh.pipeline(*command).status, len(server.requests)) == (0, 12)
    assert not any(KEY.encode() in path.read_bytes() for path in (fresh / "captions").rglob("*") if path.is_file())


def test_only_when_told_it_asks_several_times_and_the_frames_choose(fresh, server):
    server.answer = lambda number, body: said(f"Something {['blue', 'red', 'green'][number % 3]} moves.")
    result = fresh.pipeline(*CAPTION, *FOUR[:3], *server.flags, *ONE_AT_A_TIME, "--set", "served.samples=9")
    assert ("in 27 requests" in result.err, len(server.requests)) == (True, 27)
    assert sum("Hints: " in str(body) for _, body, *_ in server.requests) == 9
    assert sentences(fresh) == [f"Something {colour} moves." for colour in ("red", "green", "blue")]


def test_a_bad_answer_is_a_failure_and_never_a_caption(fresh, server):
    bad = [said(""), said("A man", "length"), said(None, refusal="No."), said("I'm sorry, but I can't help with that.")]
    bad += [said("A", "content_filter"), (200, {"choices": []}, {}), refused(400, f"bad picture for {KEY}")]
    server.answer = lambda number, body: bad[number - 1] if number <= len(bad) else said("A wall.")
    command = (*CAPTION, "raw_videos", *server.flags)
    result = fresh.pipeline(*command)
    assert (result.status, sentences(fresh), KEY in result.err) == (3, ["A wall."] * 5, False)
    assert len(read_lines(fresh / "captions/failures.jsonl")) == 7
    assert (fresh.pipeline(*command, "--retry-failed").status, len(server.requests)) == (0, 12 + 7)


@pytest.mark.slow
def test_retry_after_is_honoured_and_a_silent_server_times_out(fresh, server):
    def answer(number, body):
        time.sleep(4 * (number == 2))
        return refused(429, "slow down", {"Retry-After": 2}) if number == 1 else said(f"Answer {number}.")

    server.answer = answer
    assert fresh.pipeline(*CAPTION, FOUR[0], *server.flags, "--set", "served.timeout=2").status == 0
    assert server.requests[1][0] - server.requests[0][0] >= 2
    assert sentences(fresh) == ["Answer 3."]


def test_a_wrong_key_name_or_address_stops_before_any_video_is_read(fresh, server, monkeypatch):
    def error(*flags):
        result = fresh.pipeline(*CAPTION, *FOUR, *server.flags, *flags)
        assert (result.status, fresh.feature_files("captions"), "sk-" in result.err) == (1, {}, False)
        return result.err

    assert "no such model" in error("--model", "maker/sear")
    assert "must not hold a password" in error("--endpoint", server.flags[-1].replace("//", "//me:sk-x@"))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert "that the server is running" in error("--endpoint", f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong")
    assert "refuses the key" in error()
    assert "no default address" in fresh.pipeline(*CAPTION, *FOUR, "--model", "served").err


@pytest.mark.parametrize("message", ["API key not valid. Please pass a valid API key.", "API key expired."])
def test_a_key_that_is_refused_with_a_400_is_named_as_the_cause_whenever_that_happens(fresh, server, message):
    refusal = 400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}], {}  # as Gemini's
    server.answer = lambda *_: refusal
    for probed in (server.answer, server.probed):
        server.probed = probed
        result = fresh.pipeline(*CAPTION, *FOUR, *server.flags, *ONE_AT_A_TIME)
        assert (result.status, "refuses the key" in result.err, "--model" in result.err) == (1, True, False), result.err
    assert len(server.requests) == 1


def test_a_limit_on_images_stops_at_once_and_a_reasoning_models_options_are_followed(fresh, server):
    def answer(number, body):
        if len(body["messages"][0]["content"]) > 2:
            return refused(400, "At most 1 image(s) may be provided in one prompt.")
        unwanted = body.keys() & {"max_tokens", "temperature"}
        if unwanted:
            return refused(400, "Unsupported", param=min(unwanted), code="unsupported_parameter")
        return said(f"At most {body['max_completion_tokens']}.")

    server.answer, command = answer, (*CAPTION, *FOUR, *server.flags, *ONE_AT_A_TIME)
    assert ("--limit-mm-per-prompt" in fresh.pipeline(*command).err, len(server.requests)) == (True, 1)
    assert fresh.pipeline(*command, "--set", "served.frames_per_event=1").status == 0
    assert sentences(fresh) == ["At most 300."] * 4


@pytest.mark.slow
def test_no_finished_answer_is_paid_for_again_after_a_kill(fresh, server):
    killed = threading.Event()
    server.answer = lambda number, body: (number == 3 and killed.wait(60), said(f"Answer {number}."))[1]
    with fresh.running(*CAPTION, *FOUR, *server.flags, *ONE_AT_A_TIME) as process:
        wait_for(lambda: len(server.requests) == 3)
        process.kill()
    killed.set()
    assert fresh.pipeline(*CAPTION, *FOUR, *server.flags).status == 0
    assert sorted(sentences(fresh)) == [f"Answer {number}." for number in (1, 2, 4, 5)]


def test_run_scores_it_and_its_bundle_names_no_server(fresh, server, without_java):
    result = fresh.pipeline("run", *server.flags)
    assert (result.status, "CIDEr" in result.out, len(server.requests)) == (0, True, 3), result.err
    assert (
        "<title>videoprose: maker/seer, as it is served<" in (fresh / "artifacts/06_evaluate/report.html").read_text()
    )
    assert "--endpoint URL" in fresh.pipeline("caption", FOUR[0], "--model", "artifacts/04_train/model").err


@pytest.mark.slow
def test_against_transformers_serve(fresh, real_data, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    published, model = model_folder(PretrainedSettings().model, "pretrained.model"), tmp_path / "smolvlm"
    processor = transformers.AutoProcessor.from_pretrained(published)
    processor.image_processor.do_image_splitting = False  # or each frame costs a dozen tiles
    processor.save_pretrained(model)
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        (model / name).symlink_to(published / name)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--host", "127.0.0.1", "--port", port]
    process = subprocess.Popen([*map(str, command), "--dtype", "float32"])
    try:
        wait_for(listens)
        flags = ["--model", model, "--endpoint", f"http://127.0.0.1:{port}/v1", "--set", "served.frames_per_event=1"]
        result = fresh.pipeline(
            *CAPTION, real_data / "videos/-_hbPLsZvvo_18_25.avi", *flags, "--set", "served.max_frames=1"
        )
    finally:
        process.kill()
        process.wait()
    assert (result.status, "cucumber" in result.out, "Tokens used" in result.err) == (0, True, True), result


@pytest.mark.slow
def test_against_llama_cpp_and_ollama():
    """Servers may contact their makers, so these tests run in a network namespace that has only loopback."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not all(map(shutil.which, ("llama-server", "ollama", "unshare", "ip"))):
        pytest.skip("llama.cpp, Ollama or iproute2 is not installed")
    if subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("this user can't make a network namespace")
    model_folder(PretrainedSettings().model, "pretrained.model")
    tests = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("real_servers.py")]
    assert subprocess.run([*isolated, *tests]).returncode == 0


@pytest.mark.parametrize(
    ("answer", "wrapping"),
    [
        ('{\n  "people": 2,\n  "note": "Two men. Both sit."\n}', "```json\n{}\n```"),
        ("2", "{}"),
        ("I can't see a dog. It is dark.", "{}"),
    ],
)
def test_the_answer_to_a_users_own_prompt_is_given_whole_without_a_code_fence(fresh, server, answer, wrapping):
    server.answer = lambda *_: said(f"<think>Hm.</think>\n{wrapping.format(answer)}")
    command = (*CAPTION, FOUR[0], *server.flags, "--set", "served.prompt=Tell me.")
    assert (fresh.pipeline(*command).status, sentences(fresh)) == (0, [answer])
    table = fresh / "captions/captions.csv"
    table.write_text(table.read_text() + "\n")  # saved, and not changed
    assert (fresh.pipeline(*command).status, sentences(fresh)) == (0, [answer])
    assert "corrected" not in table.read_text()


def test_all_of_an_answer_is_stored_and_another_server_is_asked_anew(fresh, server):
    fresh.pipeline(*CAPTION, FOUR[0], *server.flags)
    assert any("And more." in path.read_text() for path in fresh.root.glob("captions/.videoprose/captions/*.jsonl"))
    with chat_server(wants_key=False) as other:
        other.answer = lambda *_: said("Another thing.")
        fresh.pipeline(*CAPTION, FOUR[0], *other.flags)
    assert sentences(fresh) == ["Another thing."]
    fresh.pipeline(*CAPTION, FOUR[0], *server.flags[:3], f"{server.flags[3]}/")
    assert (sentences(fresh), len(server.requests)) == (["Thing 1 happens."], 1)


def test_a_key_goes_only_to_the_host_that_it_was_given_for(fresh, server, monkeypatch):
    secrets = dict.fromkeys(["OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY", "OTHER_KEY"], KEY)
    for name, value in (secrets | {"OPENAI_CUSTOM_HEADERS": f"X-Key: {KEY}"}).items():
        monkeypatch.setenv(name, value)
    with (fresh / "pipeline.yaml").open("a") as file:
        file.write(f"served: {{endpoint: '{server.flags[-1]}', key_variable: OTHER_KEY}}\n")
    with chat_server() as other:
        for command in ((*CAPTION, FOUR[0]), ("run",)):
            assert "none was given for it" in fresh.pipeline(*command, *other.flags).err
        assert (len(other.headers), KEY in "".join(other.headers)) == (2, False)
        assert fresh.pipeline(*CAPTION, FOUR[0], *other.flags, "--set", "served.key_variable=OTHER_KEY").status == 0
        assert {each.count(KEY) for each in other.headers[2:]} == {1}
        assert "none was given for it" in fresh.pipeline(*CAPTION, FOUR[1], *other.flags).err


@pytest.mark.parametrize("executor", ["local", "ray"])
@pytest.mark.slow
def test_ctrl_c_keeps_the_answers_in_flight(fresh, server, executor):
    released, at_once = threading.Event(), min(3, usable_cores()) if executor == "ray" else 3
    server.answer = lambda number, _: (released.wait(60), time.sleep(0.1 * number), said(f"Answer {number}."))[2]
    flags = ("--set", f"served.requests={at_once}", "--executor", executor)
    with fresh.running(*CAPTION, *FOUR, *server.flags, *flags) as process:
        wait_for(lambda: len(server.requests) == at_once)
        os.killpg(process.pid, signal.SIGINT)
        wait_for(lambda: "Waiting for the requests in flight" in (fresh / "stderr.txt").read_text())
        released.set()
        assert (process.wait(60), len(sentences(fresh)), len(server.requests)) == (130, at_once, at_once)
    assert (fresh.pipeline(*CAPTION, *FOUR, *server.flags).status, len(server.requests)) == (0, 4)


@pytest.mark.slow
def test_a_second_ctrl_c_waits_for_nothing(fresh, server):
    released = threading.Event()
    server.answer = lambda *_: (released.wait(120), said("Late."))[1]
    with fresh.running(*CAPTION, FOUR[0], *server.flags) as process:
        wait_for(lambda: server.requests)
        process.send_signal(signal.SIGINT)
        wait_for(lambda: "Ctrl-C again" in (fresh / "stderr.txt").read_text())
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), server.in_flight) == (130, 1)
    released.set()


def test_a_dry_run_says_what_would_be_heard_and_sent_and_contacts_nothing(fresh, server):
    write_video(fresh / "talk.mp4", range(72), rate=2, sound_seconds=1)
    said = fresh.pipeline(*CAPTION, "talk.mp4", FOUR[0], *server.flags, "--speech", "--dry-run").out
    assert "the speech in 0.01 hours of sound" in said
    assert (
        f"16 frames and the speech would be sent to {server.flags[-1]}, in 4 requests" in said,
        server.headers,
    ) == (
        True,
        [],
    )


def test_an_early_stop_keeps_the_answers_in_flight(fresh, server, monkeypatch):
    monkeypatch.setattr(computing, "_clearly_too_many", lambda failed, *_: failed)
    three = threading.Barrier(3, timeout=60)
    server.answer = lambda number, _: (three.wait(), time.sleep(number > 1), said("Paid." * (number > 1)))[2]
    result = fresh.pipeline(*CAPTION, *FOUR, *server.flags, "--set", "served.requests=3")
    assert ("Stopped early" in result.err, sentences(fresh), len(server.requests)) == (True, ["Paid."] * 2, 3)


def test_further_fields_are_sent_and_key_the_answers(fresh, server):
    server.answer = lambda _, body: said("A wall.") if body.get("reasoning_effort") == "none" else said("", "length")
    command = (*CAPTION, FOUR[0], *server.flags, "--set")
    assert "served.fields" in fresh.pipeline(*command[:-1]).err
    for fields in ('{"reasoning_effort": "none", "temperature": 1}', '{"temperature":1,"reasoning_effort":"none"}'):
        assert fresh.pipeline(*command, f"served.fields={fields}").status == 0
    assert (sentences(fresh), [body["temperature"] for _, body in server.requests]) == (["A wall."], [0, 1])
    for wrong in ("low", "[1]", '{"stream": true}'):
        assert "it should be a JSON object" in fresh.pipeline(*command, f"served.fields={wrong}").err


@pytest.mark.parametrize(
    ("message", "dropped"),
    [
        ("`temperature` is deprecated for this model.", True),
        ("Unrecognized request argument supplied: temperature", True),
        ("This model does not support temperature.", True),
        ("temperature must be above 0", False),
        ("Unsupported image type", False),
    ],
)
def test_a_field_that_the_server_does_not_take_is_dropped_and_named_once(fresh, server, message, dropped):
    server.answer = lambda _, body: refused(400, message) if "temperature" in body else said("A wall.")
    result = fresh.pipeline(*CAPTION, *FOUR, *server.flags)
    assert (result.status, result.err.count("doesn't support temperature")) == ((0, 1) if dropped else (1, 0))


def test_an_error_counts_by_its_cause_whatever_status_it_comes_under(fresh, server):
    def in_body(code, message):
        return 200, {"error": {"code": code, "message": message}}, {}

    first = [refused(403, "Your input was flagged for violence"), in_body(502, "provider down"), said("A ma", "error")]
    server.answer = lambda number, _: first[number - 1] if number < 4 else said("<|begin_of_box|>A wall.<|end_of_box|>")
    command = (*CAPTION, *FOUR, *server.flags, *ONE_AT_A_TIME, "--retry-failed", "--set", "served.retries=0")
    assert (fresh.pipeline(*command).status, sentences(fresh)) == (3, ["A wall."])
    reasons = (fresh / "captions/failures.jsonl").read_text()
    assert all(cause in reasons for cause in ("flagged", "provider down", "broke off"))
    for number, hopeless in enumerate([refused(403, "Your region is not served"), in_body(402, "no credit")], 5):
        server.answer = lambda *_, hopeless=hopeless: hopeless
        assert ("can't be used" in fresh.pipeline(*command).err, len(server.requests)) == (True, number)


def test_a_worker_needs_no_key_in_its_own_environment(fresh, server, monkeypatch):
    def map_elsewhere(pool, process, needs, *more, real=in_process.LocalPool.map):
        if needs.is_paid:
            monkeypatch.delenv("OPENAI_API_KEY")
            monkeypatch.delenv("OPENAI_BASE_URL")
        assert KEY not in repr(process)
        return real(pool, process, needs, *more)

    monkeypatch.setattr(in_process.LocalPool, "map", map_elsewhere)
    assert fresh.pipeline(*CAPTION, FOUR[0], *server.flags).status == 0


def test_a_model_is_tried_with_pictures_once_before_any_video_is_read(fresh, server):
    server.probed = lambda _: refused(500, "image input is not supported - hint: you may need to provide the mmproj")
    result = fresh.pipeline(*CAPTION, *FOUR, *server.flags)
    assert (result.status, "--mmproj" in result.err, "probing" in result.err) == (1, True, False)
    server.probed = lambda _: (200, {"hello": 1}, {})
    assert "not a chat completion" in fresh.pipeline(*CAPTION, *FOUR, *server.flags).err
    wrong = refused(400, "Unsupported value: 'effort' does not support 'none'. Supported values are: 'low'.")
    server.probed = lambda body: wrong if "effort" in body else said("OK")
    assert "are: 'low'" in fresh.pipeline(*CAPTION, *FOUR, *server.flags, '--set=served.fields={"effort": "none"}').err
    server.probes, server.probed = [], lambda _: said("", "length")  # it is still thinking
    assert [fresh.pipeline(*CAPTION, each, *server.flags).status for each in FOUR[:2]] == [0, 0]
    assert [[part["type"] for part in each["messages"][0]["content"]] for each in server.probes] == [
        ["image_url"] * 4 + ["text"]
    ]


def test_a_model_whose_pictures_are_dropped_is_refused_but_not_one_whose_pictures_go_uncounted(fresh, server):
    status, reply, headers = said("OK")
    server.probed = lambda _: (status, reply | {"usage": {"prompt_tokens": 40}}, headers)
    server.answer = lambda *_: said("It is green.")
    result = fresh.pipeline(*CAPTION, FOUR[0], *server.flags)
    assert (result.status, "Choose a model that takes pictures" in result.err) == (1, True)
    server.answer = lambda _, body: said(f"It is {hash(str(body))}.")
    assert fresh.pipeline(*CAPTION, FOUR[0], *server.flags).status == 0


def with_odds(text, odds):
    status, reply, headers = said(text)
    likeliest = [{"token": token, "logprob": math.log(share)} for token, share in odds.items()]
    reply["choices"][0]["logprobs"] = {"content": [likeliest[0] | {"top_logprobs": likeliest}]}
    return status, reply, headers


def test_a_servers_probabilities_are_the_confidence_and_one_that_refuses_them_is_asked_without(fresh, server):
    def confidence():
        assert fresh.pipeline(*CAPTION, FOUR[0], *server.flags, "--force", asking).status == 0
        return json.loads((fresh / "captions/captions.json").read_text())["results"]["v00"][0].get("confidence")

    asking = '--set=served.fields={"logprobs": true}'
    server.answer = lambda *_: with_odds("A wall.", {"A": 0.25})
    assert confidence() == 0.25
    server.answer = lambda _, body: refused(403, "You may not request logprobs") if "logprobs" in body else said("A.")
    assert confidence() is None


def test_it_writes_samples_takes_words_alone_and_scores_one_word_answers(server):
    settings, asked = ServedSettings(model=server.flags[1], endpoint=server.flags[-1]), [Conversation("Is it?")]
    model = ServedModel(settings, Key.of(settings))
    server.answer = lambda _, body: said(f"At {body['temperature']}.")
    assert [each.text for each in model.generate(asked, Sampling(9, (0, 0.5)))[0]] == ["At 0.", "At 0.5."]
    assert math.isnan(model.score(asked, [["Yes"]])[0][0])
    server.answer = lambda *_: with_odds("Yes", {"Yes": 0.5, " Yes": 0.25, "No": 0.125})
    (scores,) = model.score(asked, [["Yes", "No", "Perhaps"]])
    assert list(map(math.exp, scores)) == pytest.approx([0.75, 0.125, math.nan], nan_ok=True)
