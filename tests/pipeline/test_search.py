"""`pipeline search`."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.archives import MARKUP, Captioned, make_captioned, save_siglip, wall
from support.projects import pipeline

from videoprose.models.text_video import FrameEncoder
from videoprose.pipeline import Captioner
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.inputs.video import ScreenText
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.moments import moments_of
from videoprose.pipeline.search import embedding, index, library, ranking
from videoprose.pipeline.search.pictures import PictureFile
from videoprose.pipeline.search.query_picture import read_picture


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    return make_captioned(tmp_path_factory.mktemp("captioned"))


@pytest.fixture(scope="module")
def searched(untouched, tmp_path_factory):
    folder = Captioned(shutil.copytree(untouched.root, tmp_path_factory.mktemp("searched") / "project"))
    find(folder, "red", "--model", "siglip")
    return folder


@pytest.fixture
def new(untouched, tmp_path):
    return Captioned(shutil.copytree(untouched.root, tmp_path / "project"))


@pytest.fixture
def indexed(searched, tmp_path):
    """Searched once, and then moved."""
    return Captioned(shutil.copytree(searched.root, tmp_path / "project"))


@pytest.fixture
def embedded(monkeypatch):
    """Gains an item for each segment that the model is shown."""
    shown, original = [], FrameEncoder.__call__
    monkeypatch.setattr(FrameEncoder, "__call__", lambda self, frames: shown.append(frames) or original(self, frames))
    return shown


def find(folder, query, *flags, said=None):
    result = pipeline("search", query, "--json", *flags, cwd=folder.root)
    assert result.status == 0, result.err
    assert said in result.err if said else "warning" not in result.err
    return json.loads(result.out.replace(str(folder.root), "ROOT"))  # so that a copy's hits are equal


def best(*arguments, **options):
    hit = find(*arguments, **options)[0]
    return hit["video"], hit["timestamp"]


def test_the_first_search_says_what_it_does_and_finds_what_no_caption_names(new, embedded):
    hits = find(new, "green", "--model", "siglip", "--top", "3", said="pictures of 6 moments")
    assert [list(hit) for hit in hits] == [["video", "timestamp", "score", "sentence", "path"]] * 3
    assert [hit["video"] for hit in hits[:2]] == ["trips/lawn #1"] * 2
    assert hits[0]["score"] >= hits[1]["score"] > hits[2]["score"] + 0.5
    assert (best(new, "red")[0], best(new, "blue")[0], len(embedded)) == ("hall", "sea", 6)
    assert find(new, "green", "--by", "words") == []


def test_pictures_and_words_each_settle_what_the_other_leaves_open(indexed):
    assert {hit["video"] for hit in find(indexed, "shadow", "--by", "words")} == {"hall", "trips/lawn #1"}
    assert best(indexed, "red shadow") == ("hall", [2, 4])
    assert best(indexed, "red door") == ("hall", [0, 2])
    assert best(indexed, "green shadow") == ("trips/lawn #1", [0, 2])


def test_the_best_picture_gets_credit_for_a_word_that_many_captions_have(indexed, monkeypatch):
    said = {"hall": "A green wall.", "sea": "A green wall.", "trips/lawn #1": "A long, tall, old green wall."}
    indexed.publish([indexed.caption(video, [sentence]) for video, sentence in said.items()])
    (among_all,) = find(indexed, "green", "--top", "1")
    monkeypatch.setattr(ranking, "CANDIDATES", 1)
    assert find(indexed, "green", "--top", "1") == [among_all]
    assert among_all["sentence"] == said["trips/lawn #1"]


@pytest.mark.slow
def test_ray_equals_in_process(new, indexed_hits):
    assert find(new, "red", "--model", "siglip", "--executor", "ray", "--set", "workers=1") == indexed_hits


def test_each_moment_has_its_own_frames(indexed):
    indexed.add_video("flag.mp4", "green", "blue", "red")
    indexed.publish([indexed.caption("flag", ["One.", "Two.", "Three."])])
    assert [find(indexed, colour)[0]["sentence"] for colour in ("green", "blue", "red")] == ["One.", "Two.", "Three."]


def test_speech_is_found_and_shown(indexed):
    lines = pipeline("search", "zanzibar", cwd=indexed.root).out.splitlines()
    assert lines[0].split()[:3] == ["sea", "0:02.2", "0:03.5"]
    assert lines[0].endswith(MARKUP)
    assert lines[1].strip() == 'said: "Welcome to Zanzibar"'


def test_an_unchanged_folder_is_neither_read_nor_scanned(indexed, monkeypatch):
    before = find(indexed, "red")
    monkeypatch.setattr(Catalog, "corrected", None)
    monkeypatch.setattr(library, "find_videos", None)
    monkeypatch.setattr(index.SearchIndex, "_lacking", None)
    assert find(indexed, "red") == before


def test_only_what_changed_is_embedded(indexed, embedded):
    table, subtitles = indexed.out / "captions.csv", indexed.out / "subtitles/sea.srt"
    table.write_text(table.read_text().replace("A door opens", "Ingeborg enters"))
    assert (best(indexed, "Ingeborg"), find(indexed, "door", "--by", "words"), embedded) == (("hall", [0, 2]), [], [])
    subtitles.write_text(subtitles.read_text().replace("00:00:00,000", "00:00:01,000"))
    assert (best(indexed, "waves"), len(embedded)) == (("sea", [1, 2]), 1)

    indexed.add_video("field.mp4", "green")
    indexed.publish([indexed.caption("field", ["Grass."])])
    assert [hit["video"] for hit in find(indexed, "green") if hit["score"] > 0.5] == ["field"]
    indexed.publish(indexed.usual())
    assert [hit["video"] for hit in find(indexed, "green") if hit["score"] > 0.5] == ["trips/lawn #1"] * 2
    assert len(embedded) == 2


def test_resumed_equals_uninterrupted(new, indexed_hits, embedded, monkeypatch):
    original = embedding.embed_segment

    def embed_segment(*arguments):
        if len(embedded) == 5:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(embedding, "ROUND", 5)
    with monkeypatch.context() as patch:
        patch.setattr(embedding, "embed_segment", embed_segment)
        assert pipeline("search", "red", "--model", "siglip", cwd=new.root).status == 130
    assert len(find(new, "red", "--no-index", "--by", "pictures")) == 5
    assert (find(new, "red"), len(embedded)) == (indexed_hits, 6)


@pytest.fixture(scope="module")
def indexed_hits(searched):
    return find(searched, "red")


def test_without_its_videos_a_folder_is_searched_by_words_until_they_are_named(new, monkeypatch):
    (new.root / "videos").rename(new.root / "moved")
    with monkeypatch.context() as patch:
        patch.setattr(index, "revision", None)  # no model is fetched
        for _ in range(2):
            assert best(new, "doors opening", said="only words are searched") == ("hall", [0, 2])
        assert "--by words" in pipeline("search", "red", "--by", "pictures", cwd=new.root).err
    assert best(new, "blue", "--videos", "moved", "--model", "siglip")[0] == "sea"
    shutil.rmtree(new.root / "moved")
    assert best(new, "red")[0] == "hall"


def test_a_changed_or_missing_video_fails_alone(new):
    shutil.move(new.root / "videos/sea.mp4", new.root)
    new.add_video("hall.mp4", "blue")
    assert best(new, "green", "--model", "siglip", said="has changed since it was captioned")[0] == "trips/lawn #1"
    assert best(new, "waves", said="2 videos can be found by words only") == ("sea", [0, 2])
    shutil.move(new.root / "sea.mp4", new.root / "videos")
    assert best(new, "blue", "--retry-failed", said="1 video can")[0] == "sea"


def test_a_folder_is_searched_while_a_run_works_in_it(new):
    with only_run_in(new.out / ".videoprose"):
        assert best(new, "waves", "--by", "words") == ("sea", [0, 2])


def test_any_text_is_a_query_and_any_name_a_video(new):
    odd = Caption("caf\udce9's", duration=4000, model="toy").with_sentences(["一辆红色的汽车驶过\x1b[2J"])
    new.publish([*new.usual(), odd])
    assert best(new, "汽车", "--by", "words") == (odd.id, [0, 4000])
    printed = pipeline("search", "汽车", "--by", "words", cwd=new.root).out
    assert ("1:06:40.0" in printed, "\x1b" in printed) == (True, False)
    assert best(new, MARKUP, "--by", "words") == ("sea", [2, 4])
    for query in ("the", '"', "\udcff", "word " * 2000):
        assert find(new, query, "--by", "words") == []


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([" "], 2, "The query is empty"),
        (["red", "--top", "0"], 2, "from 1 to 1000"),
        (["red", "--out", "videos"], 1, "holds no captions"),
        (["red", "--videos", "nowhere"], 1, "nowhere does not exist"),
        (["red", "--model", "videos"], 1, "Name a SigLIP or CLIP model"),
    ],
)
def test_a_mistake_is_named_and_not_remembered(indexed, indexed_hits, arguments, status, message):
    result = pipeline("search", *arguments, cwd=indexed.root)
    assert (result.status, message in result.err) == (status, True)
    assert find(indexed, "red") == indexed_hits


def test_pictures_that_were_cut_off_are_embedded_again(indexed, indexed_hits):
    (path,) = indexed.out.glob(".videoprose/search/pictures-*")
    whole = path.read_bytes()
    os.truncate(path, len(whole) - 3)
    assert (find(indexed, "red"), path.read_bytes()) == (indexed_hits, whole)


def test_it_needs_no_hard_links(new, indexed_hits, monkeypatch):
    monkeypatch.delattr(os, "link")
    assert find(new, "red", "--model", "siglip") == indexed_hits


@pytest.mark.slow
def test_a_run_and_a_caption_folder_are_searched_from_the_command_and_from_python(finished):
    model = save_siglip(finished / "siglip")
    assert best(finished, "green", "--out", "artifacts", "--model", model)[0] == "v10"
    assert finished.status()["captions"].startswith("done")
    captioner = Captioner.load(finished / "artifacts/04_train/model")
    captioner.caption([finished / f"raw_videos/v0{number}.mp4" for number in range(3)], finished / "new")
    (hit,) = captioner.search("blue", finished / "new", top=1, model=model)
    assert (hit.video, list(hit.timestamp)) == best(finished, "blue", "--out", "new")
    assert hit.video == "v02"


def test_folders_of_the_first_release_are_searched_by_words(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released/format_1/caption_folders.tar.xz") as stored:
        stored.extractall(tmp_path, filter="data")
    written = sorted(tmp_path.glob("*/captions.json"))
    assert written
    for path in written:
        video, (said, *_) = next(iter(json.loads(path.read_text())["results"].items()))
        hits = find(Captioned(tmp_path), said["sentence"], "--out", path.parent, said="only words are searched")
        assert (video, said["timestamp"]) in [(hit["video"], hit["timestamp"]) for hit in hits]


def test_moments_gather_the_speech_that_they_cover():
    speech = (("Early", 10, 11), ("one", 12, 14), ("two", 13, 15), ("Late", 17, 19))
    caption = Caption("v", duration=10, fingerprint="f", start=10, speech=speech).with_sentences(["A."], [(0.2, 0.6)])
    middle, *others = moments_of(caption)
    assert (middle.timestamp, middle.sentence.text, middle.speech) == ((12, 16), "A.", "one two")
    assert middle.segment.frame_times == (2.5, 3.5, 4.5, 5.5)
    assert [(each.speech, each.segment) for each in others] == [("Early", None), ("Late", None)]


def test_half_floats_give_the_cosines_of_whole_ones(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(300, 768)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    pictures, keys = PictureFile(tmp_path, "a"), [f"{at * 2**55:016x}" for at in range(300)]
    for rows in (slice(250), slice(250, 300)):
        pictures.add(keys[rows], vectors[rows])
    cosines = pictures.cosines(vectors[299])
    assert cosines.of(keys) == pytest.approx(dict(zip(keys, vectors @ vectors[299], strict=True)), abs=2e-4)
    assert (list(cosines.of(keys[:1])), cosines.of([])) == (keys[:1], {})
    assert (next(iter(next(cosines.best(5)))), pictures.lacks([keys[7], "f" * 16])) == (keys[299], {"f" * 16})


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['uvicorn'] = None; from videoprose.pipeline.cli import main; main()"
    result = subprocess.run([sys.executable, "-P", "-c", script, "view", "x"], capture_output=True, text=True)
    assert "the view extra" in result.stderr


@pytest.mark.slow
def test_the_default_model_finds_a_real_picture(real_data, tmp_path):
    folder, names = Captioned(tmp_path), ("-_hbPLsZvvo_18_25", "people")
    (tmp_path / "videos").mkdir()
    shutil.copy(real_data / f"videos/{names[0]}.avi", tmp_path / "videos")
    shutil.copy(real_data / f"fixed_camera/{names[1]}.mp4", tmp_path / "videos")
    folder.publish([folder.caption(names[0], ["Something."], suffix="avi"), folder.caption(names[1], ["Something."])])
    assert (best(folder, "slicing a vegetable")[0], best(folder, "an empty room")[0]) == names


@pytest.mark.parametrize("word", ["Amy", "Ben", "Dan", "Will", "pot", "can", "pour", "up", "down"])
def test_a_word_that_is_a_stop_word_somewhere_is_found_and_an_article_finds_nothing_else(word, tmp_path):
    CaptionFolder(tmp_path).write(
        [Caption("a").with_sentences([f"Here {word} is."]), Caption("b").with_sentences(["The dog is in a boat."])]
    )
    found = [index.SearchIndex(tmp_path).search(query, by="words") for query in (word, f"the {word}")]
    assert [[hit.video for hit in hits] for hits in found] == [["a"]] * 2


def test_what_is_not_there_matches_nothing_well_unless_it_is_said(indexed, monkeypatch):
    monkeypatch.setitem(index.FLOORS, index.SearchIndex(indexed.out).model, 0.5)
    assert [hit["video"] for hit in find(indexed, "blue")] == ["sea"] * 2
    assert (find(indexed, "submarine", said="Nothing matches well"), len(find(indexed, "submarine", "--weak"))) == (
        [],
        6,
    )
    assert [hit["timestamp"] for hit in find(indexed, "zanzibar")] == [[2.2, 3.5]]
    assert len(find(indexed, "a man")) == 6  # whose cosine is always low


def test_a_spoken_word_is_found_at_its_own_time_and_a_condition_keeps_text_on_screen(tmp_path):
    speech = (("Good morning.", 0.5, 2), ("The bees are swarming.", 13, 15))
    screen_text = (ScreenText("Harvest", 3, 6), ScreenText("Harvest again", 20, 24))
    caption = Caption("a", duration=32, speech=speech, screen_text=screen_text)
    CaptionFolder(tmp_path).write([caption.with_sentences(["A man talks.", "A slide."], confidences=[0.9, 0.2])])

    def times(query, *where):
        return [hit.timestamp for hit in index.SearchIndex(tmp_path).search(query, by="words", where=where)]

    assert (times("swarm"), times("man")) == ([(13, 15)], [(0, 16)])
    assert (times("harvest", "confidence>0.5"), times("harvest", "confidence<0.5")) == ([(3, 6)], [(20, 24)])


def test_a_possessive_finds_the_name(indexed, monkeypatch):
    monkeypatch.setattr(index, "FLOORS", {index.SearchIndex(indexed.out).model: 2})  # so that only words can match
    assert [hit["video"] for hit in find(indexed, "zanzibar’s")] == ["sea"]


def test_all_matches_are_counted_and_paged_in_the_order_of_a_search(indexed, monkeypatch):
    many = [Caption(f"clip{number:03d}", duration=5).with_sentences(["A red kite."] * 2) for number in range(130)]
    indexed.publish([*indexed.usual(), *many])
    searchable = index.SearchIndex(indexed.out)
    monkeypatch.setattr(index, "FLOORS", {searchable.model: 0.5})
    matches = searchable.matches("red")
    paged = [hit for first in range(0, 300, 50) for hit in matches.hits(first, 50).values()]
    assert (len(matches), len({(hit.video, hit.timestamp) for hit in paged})) == (262, 262)
    assert (paged[0].video, any(hit.is_weak for hit in paged)) == (searchable.search("red")[0].video, False)
    with_weak = searchable.matches("red", with_weak=True)
    assert [hit.is_weak for hit in with_weak.hits(261, 50).values()] == [False, True, True, True, True]
    assert len(searchable.matches("", ["length>2"])) == 260


def test_a_picture_finds_what_looks_like_it_and_the_hit_has_its_videos_path(indexed, monkeypatch):
    Image.fromarray(wall("green")).save(indexed.root / "lawn.png")
    archive = index.SearchIndex(indexed.out)
    monkeypatch.setitem(index.PICTURE_FLOORS, archive.model, 0.9)
    hits = find(indexed, "", "--image", "lawn.png")
    assert [hit["video"] for hit in hits] == ["trips/lawn #1"] * 2
    assert hits[0]["path"] == "ROOT/videos/trips/lawn #1.mp4"
    (indexed.root / "videos/trips/lawn #1.mp4").unlink()
    data = (indexed.root / "lawn.png").read_bytes()
    assert Captioner.load().search(image=data, out=indexed.out)[0].path is None
    elsewhere = archive.search_by_picture(data, where=["video!=trips/*"])
    assert [hit.is_weak for hit in elsewhere] == [True] * 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["photos/Van.JPG"], "use --image"),
        (["--image", "absent.jpg"], "Can't read absent.jpg"),
        (["--image", "captions/captions.csv"], "is not a picture"),
        (["a van", "--image", "van.jpg"], "takes the place of words"),
    ],
)
def test_a_picture_that_cannot_be_searched_never_looks_like_success(searched, arguments, message):
    result = pipeline("search", *arguments, cwd=searched.root)
    assert (result.status > 0, result.out, message in result.err) == (True, "", True)


def test_a_picture_is_read_as_a_viewer_shows_it(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (2048, 1024)).save(tmp_path / "turned.jpg", exif=turned)
    Image.new("RGBA", (4, 4)).save(tmp_path / "clear.png")
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    assert read_picture(tmp_path / "turned.jpg").shape == (1024, 512, 3)
    assert (read_picture(tmp_path / "clear.png").min(), read_picture(tmp_path / "deep.png").max()) == (255, 128)
