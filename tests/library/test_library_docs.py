"""The examples in the docstrings and in the API reference."""

import doctest
import importlib
import pathlib
import pkgutil
import re

import keras
import numpy as np
import pytest

import keras_poe as poe

DOCS = pathlib.Path(__file__).parents[2] / "docs"
MODULES = [
    module.name
    for module in pkgutil.walk_packages(poe.__path__, "keras_poe.")
    if not module.name.startswith(("keras_poe.backbones", "keras_poe.export"))
]
PUBLIC = {n: getattr(m, n) for m in (poe, poe.layers, poe.losses, poe.metrics) for n in m.__all__}


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    names = {"np": np, "keras": keras, **PUBLIC}
    assert not doctest.testmod(importlib.import_module(name), extraglobs=names).failed


def test_the_api_reference_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "api.md").read_text("utf-8"), re.DOTALL)
    assert len(blocks) == 3
    exec("\n".join(blocks), {})


def test_the_docs_name_every_public_part_and_method():
    api, methods = ((DOCS / name).read_text("utf-8") for name in ("api.md", "methods.md"))
    assert not [name for name in PUBLIC if name not in api]
    assert not [name for name in poe.heads.METHODS if f'"{name}"' not in methods]
