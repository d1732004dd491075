"""From settings to a trained run: the folder, the data, and then the driver.

Mistakes in the data are found before TensorFlow loads, so it is imported where it is used.
"""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from keras_poe import console
from keras_poe.config import presets
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.data import format_1, prepared, stored
from keras_poe.data.continuing import continued
from keras_poe.data.manifest import Manifest
from keras_poe.data.promises import check_promises
from keras_poe.data.run_folder import RunFolder
from keras_poe.data.shape import shape_of
from keras_poe.data.unlabelled import read_unlabelled


def train(
    config: ExperimentConfig,
    folder: RunFolder,
    render: Callable[[Any], str],
    table: Any = None,
    read_builder: prepared.ReadBuilder | None = None,
    data: prepared.Prepared | None = None,
) -> bool:
    """Runs `config` to its end, and says whether this process is the chief.

    Args:
        config: The experiment.
        folder: A new one, or that of this same run.
        render: Makes the report's page.
        table: A DataFrame, in place of `data.path`.
        read_builder: Lists `data.builder`.
        data: `config.data`, if the caller has prepared it already.
    """
    chief, manifest, parent = _is_chief(config), None, None
    old_rules = folder.has_format_1_data and folder.has_work
    with contextlib.ExitStack() as stack:
        stack.enter_context(console.muted(not chief))
        config = folder.with_own_defaults(config)
        if data is None and not old_rules:
            if found := continued(config, table):
                config, manifest, parent = found
            else:
                manifest = prepared.read_source(config.data, table, read_builder)
                config = resolved(config, manifest)
        folder.check(config)
        if chief:
            stack.enter_context(folder.locked())
        scratch = folder.path if chief else stored.scratch()
        if manifest is not None:
            data = prepared.prepare(manifest, config.data, scratch, parent)
            stack.callback(data.close)
        elif data is None or old_rules:
            data = format_1.prepare(config.data, scratch, read_builder)
            stack.callback(data.close)
        check_promises(config.evaluation, data.validation, data.scales)
        unlabelled, teachers = None, []
        if config.data.unlabelled and not folder.finished:
            unlabelled = read_unlabelled(config.data, data)
            stack.callback(unlabelled.close)
        if presets.needs_teacher(config) and not folder.finished:
            console.log.info("Training the teacher, with the preset `accurate`.")
            teachers.append(folder / "teacher")
            if chief:  # It claims the folder, which is about to hold work.
                folder.start(config, data.fingerprint)
            train(presets.teacher(config), RunFolder(teachers[0]), render, table, read_builder)
        console.load_tensorflow()
        from keras_poe.training import driver

        driver.train(config, folder, data, render, read_builder, teachers, unlabelled)
    return chief


def resolved(config: ExperimentConfig, manifest: Manifest) -> ExperimentConfig:
    """`config` with what its preset decides; or with the network of the run that it starts from."""
    if presets.chosen(config):
        return presets.applied(config, shape_of(manifest, config.data))
    if not config.model.start_from or "model.backbone" in config.given:
        return config
    earlier = RunFolder(Path(config.model.start_from).expanduser()).load_config()
    network = {"model.backbone": earlier.model.backbone, "data.image_size": earlier.data.image_size}
    return presets.filled(config, network)


def _is_chief(config: ExperimentConfig) -> bool:
    """TensorFlow's first work fixes its devices, so they are chosen before a model or TFDS runs."""
    if not (config.model.start_from or config.data.is_built or os.environ.get("TF_CONFIG")):
        return True
    console.load_tensorflow()
    from keras_poe.training import hardware

    return hardware.choose(config).is_chief
