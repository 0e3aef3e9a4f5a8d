"""Reading, searching and correcting captions over the API."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.projects import wait_for

from videoprose.pipeline.api import upkeep
from videoprose.pipeline.outputs.caption import Caption, Observation
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.settings.tree import Config

DOG = "Is there a dog?"


@pytest.fixture
def api(start_api, tmp_path):
    seen = (Observation(0, 2, ((DOG, "unsure", 0.5),)), Observation(2, 4, ((DOG, "no", 0.1),)))
    hall = Caption("hall", duration=4, model="toy", observations=seen, speech=(("Hello there", 1, 2),))
    captions = [hall.with_sentences(["A door opens.", "A red door closes."])]
    captions.append(Caption("caf\udce9", duration=4, model="toy").with_sentences(["A cup stands by a door."]))
    CaptionFolder(tmp_path / "captions").write(captions)
    with start_api() as client:
        yield client


def correct(api, sentence, **fields):
    body = {"video": sentence["video"], "version": sentence["version"], **fields}
    return api.ask("PATCH", f"/v1/sentences/{sentence['key']}", body)


def texts(api, **query):
    return [each["text"] for each in api.video("hall", **query)["sentences"]]


def test_a_search_is_paged_and_says_what_it_did_not_see(api):
    first, second = (api.get("/v1/search", q="red door", limit=2, offset=offset) for offset in (0, 2))
    assert [(page["total"], page["next_offset"], len(page["hits"])) for page in (first, second)] == [
        (3, 2, 2),
        (3, None, 1),
    ]
    assert [hit["missing_words"] for hit in first["hits"] + second["hits"]] == [[], ["red"], ["red"]]
    assert (first["searched_pictures"], "only words" in first["notes"][0]) == (False, True)
    assert [hit["start"] for hit in api.get("/v1/search", where=f"{DOG}=no")["hits"]] == [2]


def test_a_name_that_is_not_utf_8_can_be_read_back(api):
    name = api.get("/v1/videos", containing="CAF")["videos"][0]["video"]
    (sentence,) = api.video(name)["sentences"]
    assert correct(api, sentence, text="A mug.").json["text"] == "A mug."


def test_a_correction_reaches_search_and_the_files(api, tmp_path):
    first, second = api.video("hall")["sentences"]
    assert (first["answers"], first["review"]) == ({DOG: {"answer": "unsure", "probability": 0.5}}, "unreviewed")
    saved = correct(api, first, text=" Ingeborg  enters. ", end=1.5, answers={DOG: "Y"}).json
    assert saved == api.video("hall")["sentences"][0]
    assert (saved["text"], saved["end"], saved["review"]) == ("Ingeborg enters.", 1.5, "confirmed")
    assert saved["answers"] == {DOG: {"answer": "yes", "probability": None}}
    assert api.get("/v1/search", q="ingeborg")["total"] == 1

    rejected = correct(api, second, review="rejected").json
    assert (texts(api), len(texts(api, include_rejected="true"))) == (["Ingeborg enters."], 2)
    assert api.get("/v1/search", q="closes")["total"] == 0
    assert api.get("/v1/search", where="checked=rejected")["hits"][0]["text"] is None
    assert correct(api, rejected, review="unreviewed").json["review"] == "unreviewed"
    api.service.session.write_edits()
    assert "Ingeborg enters." in (tmp_path / "captions/subtitles/hall.srt").read_text()


def test_a_sentence_is_added_once_and_removed(api):
    new = {"video": "hall", "text": "A bell rings.", "start": 1, "end": 3}
    added, again = (api.ask("POST", "/v1/sentences", new) for _ in range(2))
    assert (added.status, again.json, len(texts(api))) == (201, added.json, 3)
    path, version = f"/v1/sentences/{added.json['key']}", added.json["version"]
    statuses = [api.ask("DELETE", path, video="hall", version=each).status for each in ("old", version, version)]
    assert (statuses, len(texts(api))) == ([409, 204, 404], 2)


def test_of_several_corrections_of_one_version_one_wins(api):
    first = api.video("hall")["sentences"][0]
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda number: correct(api, first, text=f"Version {number}."), range(8)))
    assert sorted(each.status for each in responses) == [200] + [409] * 7
    assert texts(api) == [next(each.json["text"] for each in responses if each.status == 200), "A red door closes."]


def test_an_edit_that_was_saved_in_the_table_is_not_overwritten(api, tmp_path):
    first, table = api.video("hall")["sentences"][0], tmp_path / "captions/captions.csv"
    table.write_bytes(table.read_bytes().replace(b"A door opens", b"A gate opens"))
    assert (correct(api, first, review="confirmed").status, texts(api)[0]) == (409, "A gate opens.")


def test_a_wrong_correction_is_refused_and_changes_nothing(api):
    before = api.video("hall")
    wrong = {
        400: [
            {"text": " "},
            {"start": 3},
            {"end": 1e308},
            {"answers": {DOG: "perhaps not"}},
            {"answers": {"Cat?": "no"}},
        ],
        404: [{"video": "absent"}],
        422: [{"txet": "A gate."}, {"start": "1"}, {"end": float("nan")}, {"review": "yes"}, {"text": "\ud800"}],
    }
    for status, corrections in wrong.items():
        assert [correct(api, before["sentences"][0], **each).status for each in corrections] == [status] * len(
            corrections
        )
    assert api.video("hall") == before


def test_meanwhile_pictures_are_indexed_and_corrections_are_written(start_api, clips, tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "LONGEST_REST", 0.05)
    with start_api() as api, upkeep.keeping_up(api.service.session, Config(executor="local"), indexes_pictures=True):
        api.upload(clips[0], name="wall.mp4")
        api.work()
        wait_for(lambda: api.get("/v1/search", q="red")["searched_pictures"])
        (hit,) = api.get("/v1/search", q="red")["hits"]
        assert (hit["path"], hit["missing_words"]) == (str(tmp_path / "captions/uploads/wall.mp4"), ["red"])
        assert api.get("/v1/search", q="red", words_only="true")["total"] == 0
        correct(api, api.video("wall")["sentences"][0], text="Ingeborg enters.")
        wait_for(lambda: "Ingeborg" in (tmp_path / "captions/captions.csv").read_text())
