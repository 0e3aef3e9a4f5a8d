"""Commands that must leave a folder's other captions alone: a trial, and a table that is for other videos."""

import json
import shutil

import pytest
from support.chat_server import said
from support.videos import write_video

CAPTION = ("caption", "--config", "pipeline.yaml", "--executor", "local")


def spans(project):
    results = json.loads((project / "captions/captions.json").read_text())["results"]
    return {video: [each["timestamp"] for each in sentences] for video, sentences in results.items()}


def visible_files(project):
    paths = (path for path in (project / "captions").rglob("*.*") if path.is_file() and path.name != "sample.html")
    return {
        path: path.read_bytes() for path in paths if ".videoprose" not in path.parts or path.name == "last_run.json"
    }


def prompts(server):
    return [body["messages"][0]["content"][-1]["text"] for _, body in server.requests]


def test_a_trial_of_another_model_changes_neither_captions_nor_settings(finished, server):
    command = ("caption", "raw_videos")
    assert finished.pipeline(*command, "--model", "artifacts/04_train/model").status == 0
    before = visible_files(finished)
    trial = finished.pipeline(*command, *server.flags, "--config", "pipeline.yaml", "--sample", "2")
    assert (trial.status, trial.out.count("happens"), visible_files(finished)) == (0, 2, before)
    assert {state.split()[0] for state in finished.status("--out", "captions").values()} == {"done"}
    assert ("happens" in finished.pipeline(*command).out, len(server.requests)) == (False, 2)


def test_a_trial_in_a_new_folder_leaves_it_without_captions_or_a_model(finished):
    assert (
        finished.pipeline("caption", "raw_videos", "--model", "artifacts/04_train/model", "--sample", "1").status == 0
    )
    assert sorted(path.name for path in (finished / "captions").iterdir()) == [".videoprose", "sample.html"]
    assert "That is about 12 segments, of which" in finished.pipeline("caption", "raw_videos", "--dry-run").out


@pytest.fixture
def namesakes(fresh):
    write_video(fresh / "v/a.mp4", range(90))
    write_video(fresh / "day2/a.mp4", range(120))
    return fresh


@pytest.mark.parametrize("name", ["a", "a.mp4", "v/a.mp4"])
def test_a_namesake_gets_neither_the_spans_nor_the_context_of_an_earlier_video(namesakes, server, name):
    (namesakes / "spans.csv").write_text(f"video,start,end\n{name},0,1\n")
    (namesakes / "about.csv").write_text(f"video,place\n{name},Oslo\n")
    namesakes.pipeline(*CAPTION, "v", *server.flags, "--segments", "spans.csv", "--context", "about.csv")
    refused = namesakes.pipeline(*CAPTION, "day2", *server.flags)
    assert (refused.status, "such as 'day2/a'" in refused.err, spans(namesakes)) == (1, True, {"a": [[0, 1]]})
    (namesakes / "spans.csv").write_text(f"video,start,end\n{name},0,1\nday2/a.mp4,2,3\n")
    assert namesakes.pipeline(*CAPTION, "day2", *server.flags).status == 0
    assert spans(namesakes) == {"a": [[0, 1]], "day2/a": [[2, 3]]}
    assert ["Oslo" in prompt for prompt in prompts(server)] == [True, False]


@pytest.mark.parametrize("flags", [(), ("--prune",)])
def test_a_table_that_names_some_videos_leaves_the_others_their_captions(fresh, server, flags):
    (fresh / "two").mkdir()
    for name in ("v00", "v01"):
        shutil.copy(fresh / f"raw_videos/{name}.mp4", fresh / "two")
    fresh.pipeline(*CAPTION, "two", *server.flags)
    before = spans(fresh)
    (fresh / "spans.csv").write_text("video,start,end\nv00,0,1\n")
    result = fresh.pipeline(*CAPTION, "two", *server.flags, "--segments", "spans.csv", *flags)
    assert (result.status, "no row for 1 of the videos" in result.err) == (0, True)
    assert spans(fresh) == {"v00": [[0, 1]], "v01": before["v01"]}
    assert before["v01"]


def test_raising_the_token_limit_asks_a_failed_question_again(fresh, server):
    def answer(_, body):
        is_cut_off = "What" in str(body["messages"][0]["content"][-1]) and body["max_tokens"] < 1000
        return said("", "length") if is_cut_off else said("A wall.")

    server.answer, command = answer, (*CAPTION, "raw_videos/v00.mp4", *server.flags, "--ask", "What is it?")
    assert "raise served.max_tokens" in fresh.pipeline(*command).err
    assert (fresh.pipeline(*command).status, len(server.requests)) == (3, 2)
    assert (fresh.pipeline(*command, "--set", "served.max_tokens=1000").status, len(server.requests)) == (0, 3)


def test_a_dry_run_counts_only_the_videos_that_are_not_done(fresh, server):
    fresh.pipeline(*CAPTION, "raw_videos/v00.mp4", "raw_videos/v01.mp4", *server.flags)
    out = fresh.pipeline(*CAPTION, "raw_videos", *server.flags, "--dry-run").out
    assert out.startswith("2 videos are captioned already. The rest:\n10 videos")
