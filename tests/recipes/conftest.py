import logging
import os

import pytest

from tests.recipes.photos import write_photos


@pytest.fixture(scope="session")
def labels(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="module")
def without_coverage_curve():
    """Only the report draws it, and it takes six more calibrations."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keras_poe.evaluation.calibrating._CURVE", ())
        yield


@pytest.fixture(autouse=True)
def _undo_console(monkeypatch):
    """Commands set up logging and the environment for a process that they own."""
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(logging.getLogger("keras_poe"), "level", logging.INFO)
    for name in ("tensorflow", "absl", "matplotlib"):
        monkeypatch.setattr(logging.getLogger(name), "filters", [])
