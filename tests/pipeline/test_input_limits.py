import pytest

from videoprose.common.errors import UsageError
from videoprose.pipeline.engine.executors.ray_start import object_store_bytes
from videoprose.pipeline.settings.layers import build_config, parse_assignments, read_config_file


def test_a_huge_settings_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.yaml").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(UsageError, match=r"a\.yaml is larger than the limit"):
        read_config_file(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"a: " + b"[" * 5000, "nested"), (b"\x00\xff\xd8", "not UTF-8")], ids=["deep", "binary"]
)
def test_a_file_that_is_not_settings(content, cause, tmp_path):
    (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        read_config_file(tmp_path / "a.yaml")


@pytest.mark.parametrize("name", ["ansi-ish", "base64"])
def test_an_unknown_encoding_is_a_wrong_setting(name):
    with pytest.raises(UsageError, match=f"encoding is '{name}'.*cp1252"):
        build_config(parse_assignments([f"encoding={name}"]))


def test_a_run_reads_its_table_as_the_settings_say(fresh):
    table = (fresh / "captions.csv").read_text("utf-8-sig")
    (fresh / "captions.csv").write_text(table.replace("caption", "légende", 1), "utf-16")
    assert "--set encoding=utf-16" in fresh.pipeline("run", "--to", "raw_videos").err
    done = fresh.pipeline("run", "--to", "raw_videos", "--set", "encoding=utf-16", "--set", "columns.caption=légende")
    assert done.status == 0
    assert done.err.count("caption from 'légende'") == 1


@pytest.mark.parametrize(
    ("cores", "memory", "shared", "expected"), [(2, 8, 4, 0.25), (96, 512, 256, 6), (96, 10, 5, 3), (96, 512, 0, 1)]
)
def test_the_object_store_grows_with_the_workers_as_far_as_there_is_room(cores, memory, shared, expected):
    assert object_store_bytes(cores, memory << 30, shared << 30) == expected * 2**30
