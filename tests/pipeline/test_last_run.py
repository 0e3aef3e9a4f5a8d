"""`run` and `status` come to the same settings, and none is ignored in silence."""

import re

import pytest

from videoprose.common.errors import UsageError
from videoprose.pipeline import Captioner

TO_CAPTIONS = ("run", "--to", "captions")


def kinds(project, *flags):
    return [state.split()[0] for state in project.status(*flags).values()][:5]


@pytest.mark.parametrize("file", ["pipeline.yaml", "other.yaml"])
def test_what_status_calls_done_a_resumed_stage_builds_on(finished, file):
    (finished / "pipeline.yaml").rename(finished / file)
    assert finished.pipeline(*TO_CAPTIONS, "--config", file, "--set", "train.epochs=1").status == 0
    if file != "pipeline.yaml":
        (finished / "pipeline.yaml").write_text("model: sgn\n")
    assert kinds(finished, "--out", "artifacts") == ["done"] * 5
    resumed = finished.pipeline("run", "--out", "artifacts", "--only", "captions", "--executor", "local")
    assert "captions: up to date" in resumed.err
    assert "train.epochs=1. --reset forgets them." in resumed.err


def test_an_edit_to_the_file_wins_over_an_old_flag_and_other_flags_start_afresh(finished):
    def words():
        return len(finished.captions()["v09"][0]["sentence"].split())

    finished.pipeline(*TO_CAPTIONS, "--set", "captions.max_words=2", "--set", "report.thumbnails=false")
    assert kinds(finished, "--reset")[-1] == "done"  # by the earlier run, which is kept
    finished.pipeline(*TO_CAPTIONS)
    assert words() == 2
    settings = finished / "pipeline.yaml"
    settings.write_text(settings.read_text().replace("captions: {max_words: 16", "captions: {max_words: 3"))
    assert kinds(finished)[-1] == "stale"
    finished.pipeline(*TO_CAPTIONS)
    assert words() == 3
    finished.pipeline(*TO_CAPTIONS, "--set", "captions.max_words=2")
    result = finished.pipeline(*TO_CAPTIONS, "--set", "captions.block_ngrams=3")
    assert (words(), "As before in artifacts: report.thumbnails=false." in result.err) == (3, True)


def test_status_knows_a_runs_server_and_run_wants_it_named(fresh, server):
    assert fresh.pipeline(*TO_CAPTIONS, *server.flags, "--set", "served.frame_size=32").status == 0
    contacts = len(server.headers)
    assert kinds(fresh) == ["done"] * 5
    assert "add --endpoint" in fresh.pipeline(*TO_CAPTIONS).err
    assert "Nothing had changed" in fresh.pipeline(*TO_CAPTIONS, *server.flags).err
    assert len(server.headers) == contacts


@pytest.mark.parametrize("setting", ["pretrained.prompt=Hi", "captions.beam_width=3", "train.epochs=2", "sfg.width=8"])
@pytest.mark.parametrize("command", [("run",), ("caption", "raw_videos")])
def test_a_setting_of_another_model_is_refused_before_any_work(fresh, server, command, setting):
    result = fresh.pipeline(*command, *server.flags, "--set", setting)
    assert (result.status, f"{setting.partition('=')[0]} would have no effect" in result.err) == (2, True)
    assert (server.headers, list(fresh.root.glob("*/.lock"))) == ([], [])


def test_other_settings_without_effect_are_named(finished):
    assert (
        "have no effect on `pipeline run` with the model sfg: sgn.*."
        in finished.pipeline("run", "--to", "raw_videos").err
    )
    assert "without captions.search=beam" in finished.pipeline("status", "--set", "captions.beam_width=3").err
    assert "--endpoint needs --model" in finished.pipeline("caption", "raw_videos", "--endpoint", "http://a.test").err
    with pytest.raises(UsageError, match=r"sfg\.anchors would have no effect on `pipeline caption`"):
        Captioner.load(finished / "artifacts/04_train/model", {"sfg.anchors": 7})
    with pytest.raises(UsageError, match=r"train\.epochs would have no effect on `pipeline caption`"):
        Captioner.load(finished / "artifacts/04_train/model", {"train.epochs": 2})


def test_a_remembered_file_is_mentioned_and_names_no_server(fresh, server):
    served = f"model: served\nserved: {{model: {server.flags[1]}, endpoint: '{server.flags[3]}'}}\n"
    (fresh / "other.yaml").write_text((fresh / "pipeline.yaml").read_text() + served)
    assert fresh.pipeline(*TO_CAPTIONS, "--config", "other.yaml").status == 0
    fresh.add_video("new", split="test")
    assert (fresh.pipeline(*TO_CAPTIONS).status, len(server.requests)) == (2, 3)
    assert f"--config={fresh / 'other.yaml'}" in fresh.pipeline("status").err


def test_another_flag_keeps_the_prompt_and_the_videos_and_says_what_it_drops(fresh, server):
    (fresh / "raw_videos").rename(fresh / "footage")
    flags = ("--videos", "footage", "--set", "served.prompt=Count.", "--set", "features.decode_deadline=99")
    fresh.pipeline(*TO_CAPTIONS, *server.flags, *flags)
    result = fresh.pipeline(*TO_CAPTIONS, *server.flags, "--annotations", "captions.csv", "--set", "served.timeout=300")
    assert (result.status, len(server.requests)) == (0, 3)
    assert "served.prompt=Count., features.decode_deadline=99" in result.err
    result = fresh.pipeline(*TO_CAPTIONS, *server.flags, "--set", "features.decode_size=100")
    assert ("this one is without features.decode_deadline=99" in result.err, len(server.requests)) == (True, 3)


@pytest.mark.parametrize(
    "command", [("run", "--to", "captions"), ("caption", "raw_videos/v09.mp4", "--model", "artifacts/04_train/model")]
)
def test_run_and_caption_remember_by_one_rule(finished, command):
    def remembered(*flags):
        result = finished.pipeline(*command, *flags)
        assert result.status == 0, result.err
        found = re.search(r"As before in \w+: (.*)\. --reset", result.err)
        return set(found[1].split(", ")) if found else set()

    remembered("--set=captions.max_words=2", "--set=report.videos=5", "--set=workers=1")
    assert remembered() == {"captions.max_words=2", "report.videos=5"}
    assert remembered("--set=cache.gigabytes=3") == {"captions.max_words=2", "report.videos=5"}
    assert remembered("--set=captions.block_ngrams=3") == {"report.videos=5", "cache.gigabytes=3"}
    assert remembered("--reset") == remembered() == set()


def test_a_preset_gives_way_to_the_inputs_that_the_folder_has_and_is_not_checked_as_if_typed(fresh):
    assert fresh.pipeline("run", "--annotations=captions.csv", "--to=raw_videos").status == 0
    result = fresh.pipeline("run", "--preset=msrvtt", "--model=sfg", "--to=raw_videos")
    assert (result.status, "12 videos" in result.err) == (0, True), result.err
