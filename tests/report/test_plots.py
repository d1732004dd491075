import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from keras_poe.report import plots


def test_the_documented_example_displays_in_a_notebook(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "report.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    scope = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), scope)
    assert Image.open(io.BytesIO(scope["figure"]._repr_png_())).format == "PNG"
    assert (tmp_path / "report.html").exists()
    assert all(f"`{name}(" in manual for name in plots.__all__)


def test_deciles_are_plotted_from_surest_to_least_sure():
    figure = plots.error_by_uncertainty(-np.arange(20), np.arange(20))
    line = figure.axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), np.arange(18.5, 0, -2))
    assert line.get_label() == "by std, tau −1.00"


def test_confusion_rows_are_true_levels():
    axes = plots.confusion_matrix([0, 0, 5], [5, 4, 5], [0, 5]).axes[0]
    assert {text.get_position(): text.get_text() for text in axes.texts} == {
        (1, 0): "2",
        (1, 1): "1",
    }


def test_steps_out_of_order_are_marked():
    lines = plots.threshold_biases([3, 1, 2, 0]).axes[0].lines
    assert lines[-1].get_xydata().tolist() == [[3, 2]]


def test_a_loss_term_that_reaches_zero_stays_in_view():
    history = [{"loss": 900, "order_loss": 0.5}, {"loss": 800, "order_loss": 0}]
    low, high = plots.loss_curves(history).axes[0].get_ylim()
    assert low <= 0 and high >= 900


@pytest.mark.parametrize(("width", "spread"), [(1, 1), (64, 1e-9)])
def test_the_projection_keeps_clusters_apart(width, spread):
    side = np.arange(40) % 2
    noise = np.random.default_rng(0).normal(0, 0.05, (40, width))
    points = plots.project_embeddings(100 + spread * (side[:, None] + noise))
    distances = np.linalg.norm(points[:, None] - points, axis=-1) + 1e9 * np.eye(40)
    assert (side[distances.argmin(axis=1)] == side).all()


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        (plots.predicted_against_true, ([1, 2], [[1], [2]]), "one shape"),
        (plots.error_by_label, ([1], [1], [2, 1]), "increasing"),
        (plots.uncertainty_under_blur, ([0, 1], np.ones((3, 2))), "radii, images"),
        (plots.validation_curve, ([{"loss": 1}], "age"), "val_age_mae"),
        (plots.project_embeddings, (np.ones((9, 4)),), "not all the same"),
        (plots.embedding_map, (np.ones((2, 4)), [0, 1]), "project_embeddings"),
    ],
)
def test_bad_input_is_refused(plot, arguments, message):
    with pytest.raises(ValueError, match=message):
        plot(*arguments)
