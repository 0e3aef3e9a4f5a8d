import json

import pytest
from support.projects import pipeline

pytestmark = pytest.mark.usefixtures("without_java")


def test_runs_are_listed_by_what_differs_and_compared_by_name(finished):
    assert "not scored" in finished.pipeline("runs").out
    for words in (16, 5):
        assert finished.pipeline("run", "--set", f"captions.max_words={words}").status == 0
    table = finished / "artifacts/05_captions/captions.csv"
    table.write_text(table.read_text().replace("wall", "door"))
    assert finished.pipeline("run", "--set", "captions.max_words=5").status == 0  # a correction makes no new run
    long, short = json.loads(finished.pipeline("runs", "--json").out)
    assert [each["settings"] for each in (long, short)] == [{"captions.max_words": 16}, {"captions.max_words": 5}]
    assert finished.pipeline("runs").out.splitlines()[2].split()[::4] == [short["run"], "captions.max_words=5"]
    for second in (short["run"][:6], "artifacts"):
        found = json.loads(finished.pipeline("compare", long["run"], second, "--json").out)
        cider = found["metrics"]["CIDEr"]
        assert cider["difference"] == pytest.approx(short["scores"]["CIDEr"] - long["scores"]["CIDEr"], abs=1e-3)
        assert (cider["interval"][1] < 0, len(found["lost"]), found["gained"]) == (True, 3, {})
    assert "`pipeline runs` lists the runs" in finished.pipeline("compare", long["run"], "nothing").err


def test_two_files_are_compared_however_each_spells_its_videos(tmp_path):
    references = {"v_a": "a man rides a brown horse", "v_b": "two dogs play in the snow", "v_c": "a girl hits the ball"}
    files = {"r.json": references, "a.json": {"a": references["v_a"], "b": "two cats"}, "b.json": references}
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    assert "needs --references" in pipeline("compare", "a.json", "b.json", cwd=tmp_path).err
    result = pipeline("compare", "a.json", "b.json", "--references", "r.json", cwd=tmp_path)
    assert "3 videos in common" in result.out
    assert [line.split()[-1] for line in result.out.splitlines()[-3:]] == ["on:", "'v_c'", "'v_b'"]


def test_evaluate_takes_the_references_encoding_and_their_ids_where_addresses_match_nothing(tmp_path):
    table = "id,video_url,caption\na,http://h/1.mp4,un café très noir\nb,http://h/2.mp4,two dogs play here\n"
    (tmp_path / "r.csv").write_bytes(table.encode("cp1252"))
    (tmp_path / "p.json").write_text(json.dumps({"a": "un café très noir", "b": "two dogs play here"}))
    result = pipeline("evaluate", "p.json", "--references=r.csv", "--set=encoding=cp1252", "--json", cwd=tmp_path)
    assert json.loads(result.out)["scores"]["CIDEr"] == 1000


def test_a_run_with_timed_references_gets_timed_scores(finished):
    assert finished.pipeline("run").status == 0
    assert "Event-recall" not in (finished / "artifacts/06_evaluate/metrics.json").read_text()
    lines = [line for line in (finished / "captions.csv").read_text().splitlines() if ",test," not in line]
    (finished / "captions.csv").write_text("\n".join(lines))
    timed = {
        video: {"sentences": [each["sentence"] for each in said], "timestamps": [said[0]["timestamp"], [50, 60]]}
        for video, said in finished.captions().items()
    }
    (finished / "test.json").write_text(json.dumps(timed))
    result = finished.pipeline("run", "--annotations=captions.csv", "--annotations=test.json")
    metrics = json.loads((finished / "artifacts/06_evaluate/metrics.json").read_text())
    assert (metrics["scores"]["Event-recall"], metrics["intervals"]["Event-precision"]) == (50, [50, 50]), result.err


def published(folder):
    names = ("05_captions/captions.json", "06_evaluate/metrics.json", "06_evaluate/report.html", "last_run.json")
    return [(folder / name).read_bytes() for name in names]


def test_a_named_run_displaces_nothing_remembers_its_settings_and_is_compared_by_name(finished):
    assert finished.pipeline("run").status == 0
    before, weights = published(finished / "artifacts"), finished.weights()
    wide = finished.pipeline("run", "--name", "wide", "--set", "sfg.width=48")
    assert "artifacts/named/wide/04_train/model" in wide.out
    same = finished.pipeline("run", "--name", "usual")
    assert "epoch 1" not in same.err
    assert published(finished / "artifacts") == before
    assert finished.weights("artifacts/named/usual") == finished.weights() == weights
    assert finished.weights("artifacts/named/wide") != weights

    assert "Nothing had changed" in finished.pipeline("run", "--name", "wide").err
    assert finished.status("--name", "wide")["evaluate"].startswith("done")
    listed = json.loads(finished.pipeline("runs", "--json").out)
    assert [(each["names"], each["settings"]) for each in listed] == [
        (["usual"], {"sfg.width": 32}),
        (["wide"], {"sfg.width": 48}),
    ]
    compared = json.loads(finished.pipeline("compare", "usual", "wide", "--json").out)["metrics"]["CIDEr"]
    assert [compared["a"], compared["b"]] == pytest.approx([each["scores"]["CIDEr"] for each in listed], abs=1e-3)
    assert (
        finished.pipeline("caption", "raw_videos/v00.mp4", "--model", "artifacts/named/wide/04_train/model").status == 0
    )


def test_a_new_name_takes_the_last_inputs_but_not_the_last_experiment(finished):
    (finished / "artifacts/last_run.json").unlink()  # as where every run has a name
    (finished / "captions.csv").rename(finished / "mine.csv")
    assert finished.pipeline("run", "--name=a", "--annotations=mine.csv", "--set=captions.max_words=2").status == 0
    assert finished.pipeline("run", "--name=b").status == 0
    short, usual = (finished.captions(f"artifacts/named/{name}")["v09"][0]["sentence"] for name in "ab")
    assert len(short.split()) == 2 < len(usual.split())


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "ends.", "x" * 81])
def test_a_name_stays_inside_its_folder(name, fresh):
    result = fresh.pipeline("run", "--name", name)
    assert (result.status, "letters and digits" in result.err, (fresh / "artifacts").exists()) == (2, True, False)
