import functools
import itertools

import pytest
import tensorflow_datasets as tfds

from tests.builders.building import Built
from tests.builders.fixtures import WRITERS, write_fixture


def _refuse(self, url):
    pytest.fail(f"The test tried to download {url}")


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr(tfds.download.DownloadManager, "download", _refuse)


@pytest.fixture(scope="session")
def shared_manual_dir(tmp_path_factory):
    """Every data set's raw files side by side, as in TFDS's default `manual_dir`."""
    folder = tmp_path_factory.mktemp("manual")
    for name in WRITERS:
        write_fixture(name, folder)
    return folder


@pytest.fixture(scope="session")
def built(shared_manual_dir, tmp_path_factory):
    """Builds a data set from its unchanged fixture, once."""
    data_dir = tmp_path_factory.mktemp("data")
    return functools.cache(lambda name: Built(name, shared_manual_dir, data_dir))


@pytest.fixture
def manual_dir(tmp_path):
    return tmp_path / "manual"


@pytest.fixture
def build(manual_dir, tmp_path):
    """Builds a data set afresh from what the test has put in `manual_dir`."""
    count = itertools.count()
    return lambda name: Built(name, manual_dir, tmp_path / f"data{next(count)}")
