"""Batch-wide operations that give the same result on any number of `tf.distribute` replicas.

Replicas may hold unequal parts of a batch, or nothing.
"""

from typing import Any

import tensorflow as tf
from keras import ops

from keras_poe.tensors import Tensor


def _context() -> Any:
    """The replica context when there are several replicas, otherwise `None`."""
    context = tf.distribute.get_replica_context()
    return context if context is not None and context.num_replicas_in_sync > 1 else None


def count() -> int:
    """The number of replicas. Keras divides each one's loss by it, then adds their gradients."""
    return tf.distribute.get_strategy().num_replicas_in_sync


def total(value: Tensor) -> Tensor:
    """The sum of `value` over replicas. It is differentiable."""
    context = _context()
    return value if context is None else context.all_reduce("SUM", value)


def everywhere(flag: Tensor) -> Tensor:
    """Whether `flag` is true on every replica."""
    return ops.equal(total(1 - ops.cast(flag, "float32")), 0)


def average(local_mean: Tensor, local_size: Tensor) -> Tensor:
    """The mean over the global batch, from the mean over this replica's part."""
    if _context() is None:
        return local_mean
    size = ops.cast(local_size, local_mean.dtype)
    summed, global_size = ops.unstack(total(ops.stack([local_mean * size, size])))
    return ops.divide_no_nan(summed, global_size)


def gather(rows: Tensor) -> Tensor:
    """The rows of every replica, in the order of the global batch.

    `ReplicaContext.all_gather` misplaces gradients when the parts differ in size, so this sums
    parts that are padded into place.
    """
    context = _context()
    if context is None:
        return rows
    index, size = context.replica_id_in_sync_group, ops.shape(rows)[0]
    own_size = tf.one_hot(index, context.num_replicas_in_sync) * ops.cast(size, "float32")
    sizes = ops.cast(total(own_size), "int32")
    padding = [[ops.sum(sizes[:index]), ops.sum(sizes[index + 1 :])]]
    gathered = total(tf.pad(rows, padding + [[0, 0]] * (len(rows.shape) - 1)))
    return tf.ensure_shape(gathered, (None, *rows.shape[1:]))


def next_seed(generator: Any) -> Tensor:
    """The next seed of a `SeedGenerator`, which alone would give each replica the same noise."""
    seed = generator.next()
    context = _context()
    if context is None:
        return seed
    return tf.random.experimental.stateless_fold_in(
        seed, ops.cast(context.replica_id_in_sync_group, seed.dtype)
    )
