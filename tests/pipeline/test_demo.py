import pytest
from support.projects import pipeline, read_lines


@pytest.mark.slow
def test_the_demo_is_a_valid_project_whose_held_out_stories_are_new(tmp_path):
    assert pipeline("demo", cwd=tmp_path).status == 0
    assert pipeline("run", "--config", "demo/pipeline.yaml", "--only", "raw_videos", cwd=tmp_path).status == 0
    manifest = read_lines(tmp_path / "demo/artifacts/01_raw_videos/manifest.jsonl")
    truths = [line.partition(": ")[2] for line in (tmp_path / "demo/new_videos/truth.txt").read_text().splitlines()]
    stories = [video["captions"][0] for video in manifest] + truths
    assert len(set(stories)) == len(stories)
    assert all(video["duration"] == 4 * video["captions"][0].count(".") for video in manifest)

    assert pipeline("demo", cwd=tmp_path).status == 0
    assert "raw_videos  done" in pipeline("status", "--config", "demo/pipeline.yaml", cwd=tmp_path).out


def test_the_demo_overwrites_no_project(tmp_path):
    (tmp_path / "captions.csv").write_text("weeks of work")
    assert pipeline("demo", tmp_path).status == 2
    assert [path.name for path in tmp_path.iterdir()] == ["captions.csv"]
