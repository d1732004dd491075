"""Running a model on a batch, each example exactly once, on any number of replicas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_poe.models import OrdinalRegressor
from keras_poe.tensors import traced_here
from keras_poe.training.batches import Batch


class OnReplicas:
    """Gives a batch's outputs named in `keys`. Every worker must call it; each gets all rows."""

    def __init__(self, model: OrdinalRegressor, keys: Sequence[str]) -> None:
        self.strategy = model.distribute_strategy

        def on_replica(inputs: Any) -> dict[str, tf.Tensor]:
            result = model(inputs, training=False)
            return {key: result[key] for key in keys}

        def on_all(inputs: Any) -> dict[str, tf.Tensor]:
            def own_part(context: Any) -> Any:
                count, index = context.num_replicas_in_sync, context.replica_id_in_sync_group
                return {name: tf.split(x, count)[index] for name, x in inputs.items()}

            parts = self.strategy.experimental_distribute_values_from_function(own_part)
            result = self.strategy.run(on_replica, args=(parts,))
            return {key: self.strategy.gather(result[key], axis=0) for key in keys}

        self._function = traced_here(on_all)

    def __call__(self, batch: Batch) -> dict[str, np.ndarray]:
        count = len(next(iter(batch.values())))
        # Repeated rows make the parts equal, and are dropped again below.
        rows = np.arange(count + -count % self.strategy.num_replicas_in_sync) % count
        specs = {name: tf.TensorSpec((None, *x.shape[1:]), x.dtype) for name, x in batch.items()}
        padded = {name: tf.constant(x[rows]) for name, x in batch.items()}
        result = self._function.get_concrete_function(specs)(padded)
        return {key: value.numpy()[:count] for key, value in result.items()}
