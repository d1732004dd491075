"""Runs with a frozen backbone, and runs that fit a time budget."""

import itertools
import types

import numpy as np
import pytest

import keras_poe as poe
from keras_poe.training import features, loop
from tests.recipes.photos import LEARNS


def test_cached_features_train_the_head_that_the_images_would(
    labels, tmp_path, monkeypatch, capsys
):
    still = dict.fromkeys(["augment.shift", "augment.blur_share", "augment.blur"], 0)
    settings = LEARNS | still | {"model.frozen": 1, "trainer.epochs": 4}
    settings |= {"data.mirror": True, "data.flip": True}
    cached = poe.train(labels, "level", tmp_path / "cached", settings).model
    assert "computed once" in capsys.readouterr().err
    monkeypatch.setattr(features, "can_cache", lambda *_: False)
    direct = poe.train(labels, "level", tmp_path / "direct", settings).model
    for a, b in zip(cached.get_weights(), direct.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-3)


def test_minutes_set_the_epochs_and_the_schedule_ends_with_them(
    labels, tmp_path, monkeypatch, capsys
):
    """On a clock that moves a second a step, ten steps and their validation take 10.75."""
    steps, rates, train_epoch = itertools.count(), [], loop.Loop._train_epoch
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)

    def timed(self, train_step, batches):
        def step(*arguments):
            clock.now = next(steps)
            rates.append(float(self.model.optimizer.learning_rate))
            return train_step(*arguments)

        return train_epoch(self, step, batches)

    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(loop.Loop, "_train_epoch", timed)
    run = poe.train(labels, "level", tmp_path, LEARNS | {"trainer.minutes": 0.6})
    assert len(run.metrics["training"]["history"]) == 3 and len(rates) == 30
    assert "3 epochs will take about 26 s more" in capsys.readouterr().err
    assert rates[-1] == pytest.approx(0.02 * 4 / 114)
