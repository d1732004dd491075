"""The layers of the code, and what importing it loads."""

import ast
import graphlib
import subprocess
import sys

import pytest

from tests.recipes.photos import ROOT

PACKAGES = ("keras_poe", "recipes", "tfds_builders")
# Lowest first. What is not named here is the mathematics, between `runtime` and `backbones`.
LAYERS = ["errors", "runtime", "", "backbones", "config", "data", "export", "evaluation"]
LAYERS += ["training", "report", "run"]
STORED = ROOT / "tests/recipes/stored/format_1"


def imports():
    """Each module's imports of our own, those inside functions included."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        names = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                whole = {f"{node.module}.{alias.name}" for alias in node.names}
                names |= {name if name in paths else node.module for name in whole}
        graph[module] = names & paths.keys()
    return graph


def layer(module):
    part = [*module.split("."), ""][1].replace("architectures", "backbones")
    return LAYERS.index(part if part in LAYERS else "")


def python(program):
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def test_there_is_no_cycle():
    assert len(list(graphlib.TopologicalSorter(imports()).static_order())) > 100


def test_a_folder_imports_only_those_below_it():
    wrong = []
    for module, names in imports().items():
        for name in names:
            own, other = module.partition(".")[0], name.partition(".")[0]
            if own == "keras_poe":
                allowed = other == own and layer(name) <= layer(module)
            else:
                allowed = own in ("recipes", other) or name.startswith("keras_poe.runtime")
            wrong += [] if allowed else [(module, name)]
    assert wrong == []


def test_importing_loads_no_tensorflow():
    python(
        "import sys, keras_poe as poe; poe.load, poe.train, poe.Scale.range(0, 3).encode([1]); "
        "import keras_poe.report.plots; assert not {'tensorflow', 'keras'} & set(sys.modules)"
    )


@pytest.mark.parametrize(
    "first",
    [
        "import keras_poe, keras",
        "import keras, keras_poe",
        "import keras_poe, tensorflow, keras",
        "import keras_poe.tensors, keras",
    ],
)
def test_keras_finds_our_classes_in_any_order_of_imports(first):
    python(
        f"{first}; model = keras.saving.load_model(r'{STORED}/paper_embedding.keras'); "
        f"keras.saving.load_model(r'{STORED}/run/model.keras'); assert model.optimizer.built"
    )


def test_every_saved_class_has_a_stand_in():
    import keras

    import keras_poe as poe

    named = {name for names in poe.registration.SAVED_CLASSES.values() for name in names.split()}
    for module in poe.registration.SAVED_CLASSES:
        getattr(poe, module)
    ours = {k: x for k, x in keras.saving.get_custom_objects().items() if "keras_poe>" in k}
    assert all(isinstance(found, type) for found in ours.values())
    assert {key.partition(">")[2] for key in ours} == named | {"Scale"}


def test_another_back_end_is_named():
    python(
        "import keras, pytest, keras_poe as poe; keras.config.backend = lambda: 'jax'\n"
        "with pytest.raises(ImportError, match='KERAS_BACKEND=tensorflow'): poe.OrdinalRegressor"
    )
