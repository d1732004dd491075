"""From settings to a trained run: the folder, the data, and then the driver.

Mistakes in the data are found before TensorFlow loads, so it is imported where it is used.
"""

import contextlib
import os
from collections.abc import Callable
from typing import Any

from keras_poe import console
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.data import format_1, prepared, stored
from keras_poe.data.continuing import continued
from keras_poe.data.run_folder import RunFolder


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
        if data is None and not old_rules and (found := continued(config, table)):
            config, manifest, parent = found
        folder.check(config)
        if data is None and not old_rules and manifest is None:
            manifest = prepared.read_source(config.data, table, read_builder)
        if chief:
            stack.enter_context(folder.locked())
        scratch = folder.path if chief else stored.scratch()
        if manifest is not None:
            data = prepared.prepare(manifest, config.data, scratch, parent)
            stack.callback(data.close)
        elif data is None or old_rules:
            data = format_1.prepare(config.data, scratch, read_builder)
            stack.callback(data.close)
        console.load_tensorflow()
        from keras_poe.training import driver

        driver.train(config, folder, data, render, read_builder)
    return chief


def _is_chief(config: ExperimentConfig) -> bool:
    """TensorFlow's first work fixes its devices, so they are chosen before a model or TFDS runs."""
    if not (config.model.start_from or config.data.is_built or os.environ.get("TF_CONFIG")):
        return True
    console.load_tensorflow()
    from keras_poe.training import hardware

    return hardware.choose(config).is_chief
