"""TensorBoard logs of a run."""

from pathlib import Path

import tensorflow as tf

from keras_poe.errors import UserError


def log_epoch(folder: Path, row: dict[str, float]) -> None:
    """Adds one row of the history."""
    try:
        writer = tf.summary.create_file_writer(str(folder))
        with writer.as_default(step=int(row["epoch"])):
            for name, value in row.items():
                if name != "epoch":
                    tf.summary.scalar(name, value)
        writer.close()
    except tf.errors.OpError as error:
        cause = error.message.rsplit(";", 1)[-1].splitlines()[0].strip()
        raise UserError(
            f"{folder}: cannot write the logs ({cause}). Mend that and run the same command again."
        ) from error
