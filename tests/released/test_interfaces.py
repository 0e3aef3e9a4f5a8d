"""Programs that were written against a release still find what they call."""

import json
import pkgutil
from pathlib import Path

import pytest
from support.interfaces import parameters

RELEASED = {
    module: names
    for path in sorted(Path(__file__).parent.glob("format_*/interface.json"))
    for module, names in json.loads(path.read_text()).items()
}


@pytest.mark.parametrize("module", RELEASED)
def test_every_public_name_is_still_there_and_takes_the_same_arguments(module):
    for name, then in RELEASED[module].items():
        found = pkgutil.resolve_name(f"{module}:{name}")
        if then is None:
            continue
        now = parameters(found)
        is_settings = hasattr(found, "model_fields")  # which take keywords only
        if not is_settings:
            assert [each.rstrip("=") for each in now[: len(then)]] == [each.rstrip("=") for each in then], name
        assert all(each in now or f"{each}=" in now for each in then), name
        assert all(each.endswith("=") or each in then for each in now), name


def test_an_old_path_gives_the_same_module_so_that_adding_to_its_table_counts():
    old, new = (pkgutil.resolve_name(f"videoprose.pipeline.{folder}.formats") for folder in ("datasets", "inputs"))
    assert old is new
