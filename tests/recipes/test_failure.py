"""Runs that are stopped, that diverge, or that meet a full disk or another run."""

import errno
import json
import socket
import time

import keras
import numpy as np
import pandas as pd
import pytest

import keras_poe  # noqa: F401
from keras_poe import files
from keras_poe.data.run_folder import RunFolder
from keras_poe.errors import UserError
from keras_poe.training.checkpoint import Checkpoints
from recipes import cli
from tests.recipes.forked import fork
from tests.recipes.photos import train_arguments, write_photos

pytestmark = pytest.mark.usefixtures("without_coverage_curve")

NOISY = "model.objective=expected,model.dropout=0.2,runtime.checkpoint_seconds=0"


def weights(folder):
    return keras.saving.load_model(folder / "model.keras").get_weights()


def test_a_stopped_run_resumes_to_the_same_weights(labels, tmp_path, monkeypatch, capsys):
    assert cli.main(train_arguments(labels, tmp_path / "whole", NOISY)) == 0
    save = Checkpoints.save

    def save_and_stop(self, variables, progress):
        save(self, variables, progress)
        if progress.step == 13:  # Within the second epoch.
            raise KeyboardInterrupt

    arguments = train_arguments(labels, tmp_path / "stopped", NOISY)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_stop)
        assert cli.main(arguments) == 130
    assert cli.main(arguments) == 0
    assert "from step 13" in capsys.readouterr().err
    for a, b in zip(weights(tmp_path / "whole"), weights(tmp_path / "stopped"), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-6)


def test_a_non_finite_loss_is_named_and_the_last_good_model_kept(
    labels, tmp_path, monkeypatch, capsys
):
    from keras_poe.training.loop import Loop

    validate = Loop._validate

    def validate_then_spoil(self):
        errors = validate(self)
        keep = self._keep_if_best

        def keep_then_spoil(*arguments):
            keep(*arguments)
            layer = self.model.head_layers[0]
            layer.set_bias(np.full(layer.units, 1e38) * (-1) ** np.arange(layer.units))

        self._keep_if_best = keep_then_spoil
        return errors

    monkeypatch.setattr(Loop, "_validate", validate_then_spoil)
    assert cli.main(train_arguments(labels, tmp_path, "model.head=ranking")) == 1
    message = capsys.readouterr().err
    assert "not finite: `level_loss`" in message
    assert "model.keras holds epoch 1" in message
    assert all(np.abs(array).max(initial=0) < 1e12 for array in weights(tmp_path))
    assert not RunFolder(tmp_path).finished


def test_a_full_disk_gives_one_message_and_keeps_the_old_file(tmp_path):
    path = tmp_path / "metrics.json"
    path.write_text("old")
    with (
        pytest.raises(UserError, match=r"metrics\.json: cannot write it \(No space left"),
        files.replacing(path) as partial,
    ):
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "write failed")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_folder_in_use_or_with_other_files_or_data_is_refused(tmp_path, monkeypatch, capsys):
    labels = write_photos(tmp_path / "photos", count=60)
    arguments = train_arguments(labels, tmp_path / "run")
    with RunFolder(tmp_path / "run").locked():
        assert cli.main(arguments) == 1
    assert "Another process is writing" in capsys.readouterr().err

    (tmp_path / "run/model.keras").write_text("mine")
    assert cli.main(arguments) == 1
    assert "holds model.keras, which no run made" in capsys.readouterr().err
    (tmp_path / "run/model.keras").unlink()

    assert cli.main(train_arguments(labels, tmp_path / "run", "model.head=rankng")) == 1
    assert "Did you mean 'ranking'?" in capsys.readouterr().err

    def stop(*_):
        raise KeyboardInterrupt

    save = Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", lambda *args: stop(save(*args)))
    assert cli.main(arguments) == 130  # The mistaken head did not claim the folder.
    labels.write_text(labels.read_text().replace("images/7.png,70", "images/7.png,60"))
    assert cli.main(arguments) == 1
    assert "other images or labels" in capsys.readouterr().err


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="format version 99"):
        RunFolder(tmp_path).load_config()


def test_two_replicas_train_on_an_uneven_batch(labels, tmp_path):
    settings = "runtime.cpu_devices=2,trainer.batch_size=7,model.embedding.noise=normalized"
    settings += ",trainer.epochs=8,trainer.learning_rate=0.02"
    process = fork(train_arguments(labels, tmp_path / "run", settings), tmp_path / "printed")
    process.join()
    printed = (tmp_path / "printed").read_text()
    assert process.exitcode == 0, printed
    assert "2 CPU replicas" in printed
    found = pd.read_csv(tmp_path / "run/predictions.csv")
    guess = (found["level_label"] - found["level_label"].median()).abs().mean()
    assert (found["level"] - found["level_label"]).abs().mean() < guess / 2


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def test_two_workers_finish_after_one_is_killed(labels, tmp_path):
    folder, outputs = tmp_path / "run", [tmp_path / "chief", tmp_path / "other"]

    def start_both():
        cluster = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}
        tasks = [{"cluster": cluster, "task": {"type": "worker", "index": i}} for i in range(2)]
        arguments = train_arguments(labels, folder, "trainer.epochs=3,runtime.checkpoint_seconds=0")
        pairs = zip(outputs, tasks, strict=True)
        return [fork(arguments, output, TF_CONFIG=json.dumps(task)) for output, task in pairs]

    workers = start_both()
    try:
        while not (folder / "checkpoints/latest.npz").exists():
            assert workers[0].is_alive(), outputs[0].read_text()
            time.sleep(0.01)
        for worker in reversed(workers):
            worker.kill()
            worker.join()
        assert not RunFolder(folder).finished
        workers = start_both()
        for worker in workers:
            worker.join(timeout=300)
    finally:
        for worker in workers:
            worker.kill()
    chief, other = (output.read_text() for output in outputs)
    assert [worker.exitcode for worker in workers] == [0, 0], chief + other
    assert "2 CPU replicas" in chief and "from step" in chief
    assert other == ""
    history = json.loads((folder / "metrics.json").read_text())["training"]["history"]
    assert [row["epoch"] for row in history] == [1, 2, 3]
