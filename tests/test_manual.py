"""The manual's links lead somewhere, and its commands and Python are well formed. test_guides.py runs them."""

import re
import tomllib

import pytest
from support.manual import PAGES, ROOT, blocks_of, name_of, pipeline_arguments, prose_of

from videoprose.pipeline.cli.parser import parse_arguments
from videoprose.pipeline.settings.layers import parse_assignments

every_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def links_of(page):
    """Return the file and the anchor of each link that stays inside the project."""
    addresses = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    parts = [address.partition("#") for address in addresses if "://" not in address]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors_of(page):
    """Return the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_every_link_and_anchor_resolves(page):
    broken = [
        f"{name_of(target)}#{anchor}"
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {index} - {target for target, _ in links_of(index)} == set()


def test_the_pages_that_code_and_messages_name_exist():
    folders = ("benchmarks", "common", "docker", "eval", "extract", "models", "pipeline")
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".yaml")]
    named = {name for path in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named
    assert named - set(map(name_of, PAGES)) == set()


@every_page
def test_the_program_accepts_every_command_and_setting(page):
    shell_blocks = [block for block in blocks_of(page) if block.language == "sh"]
    for command in (command for block in shell_blocks for command in block.commands()):
        arguments = pipeline_arguments(command)
        if arguments and not {"--help", "--version"} & set(arguments):
            options = parse_arguments(arguments)  # which exits on an unknown flag
            parse_assignments(getattr(options, "set", []))  # which raises on an unknown setting


def test_every_python_block_compiles():
    blocks = [(page, block) for page in PAGES for block in blocks_of(page) if block.language == "python"]
    assert blocks
    for page, block in blocks:
        compile(block.text, name_of(page), "exec")


def test_the_changelog_starts_with_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert re.findall(r"^## (\S+) \(\d{4}-\d\d-\d\d\)$", prose_of(ROOT / "CHANGELOG.md"), re.MULTILINE)[0] == version
    assert f"videoprose-{version}-" in (ROOT / "README.md").read_text("utf-8")
