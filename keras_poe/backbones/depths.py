"""Partial fine-tuning: the lower layers of any backbone kept fixed, or trained more slowly."""

import keras


def set_depths(model: keras.Model, frozen: float, depth_decay: float) -> None:
    """Freezes the lowest share of the layers that have weights, and marks the others' rates.

    Args:
        model: A backbone. Each image's own copy of a network counts from its own first layer.
        frozen: The share to keep fixed. Its batch norms keep their statistics too.
        depth_decay: The lowest layer's rate, as a share of the highest's. `FusedOptimizer` makes
            the rates between them fall geometrically.
    """
    own = []
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            set_depths(layer, frozen, depth_decay)
        elif layer.weights:
            own.append(layer)
    for index, layer in enumerate(own):
        layer.trainable = index >= round(frozen * len(own))
        for weight in layer.weights:
            weight.rate_factor = depth_decay ** (1 - index / max(1, len(own) - 1))
