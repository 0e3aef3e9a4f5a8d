import shutil

import pytest
from support.archives import Captioned, make_captioned
from support.projects import pipeline
from support.viewers import Client

from videoprose.pipeline.search.index import SearchIndex
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.viewer.server import serving
from videoprose.pipeline.viewer.session import Session


@pytest.fixture(scope="session")
def searched(tmp_path_factory):
    folder = make_captioned(tmp_path_factory.mktemp("captioned"))
    assert pipeline("search", "red", "--model", "siglip", cwd=folder.root).status == 0
    return folder


@pytest.fixture
def folder(searched, tmp_path):
    return Captioned(shutil.copytree(searched.root, tmp_path / "project"))


@pytest.fixture
def viewer(folder):
    session = Session(SearchIndex(folder.out), Config())
    with serving(session, 0) as address:
        yield Client(address)
    session.close()
