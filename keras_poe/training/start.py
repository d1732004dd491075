"""The weights that training starts from: the labels' own biases, or an earlier run's."""

from pathlib import Path

import numpy as np

from keras_poe import links
from keras_poe.backbones import checkpoints, records
from keras_poe.config.experiment import ModelConfig
from keras_poe.data.prepared import Prepared
from keras_poe.data.run_folder import RunFolder
from keras_poe.errors import UserError
from keras_poe.models import OrdinalRegressor
from keras_poe.scale import Scale
from keras_poe.training.ridge_start import start_heads


def set_first_weights(model: OrdinalRegressor, settings: ModelConfig, data: Prepared) -> None:
    values = data.train.values(data.scales)
    if settings.prior_biases:
        model.initialize_biases(values)
    mean, record = model.embedding and model.embedding.mean, records.find(settings.backbone)
    if settings.start_from:
        earlier = RunFolder(Path(settings.start_from).expanduser()).load_model()
        try:
            model.backbone.set_weights(earlier.backbone.get_weights())
            if mean and earlier.embedding and earlier.embedding.mean:
                mean.set_weights(earlier.embedding.mean.get_weights())
            if data.continues and model.embedding and earlier.embedding:
                model.embedding.set_weights(earlier.embedding.get_weights())
            for target in model.targets if data.continues else ():
                if model.heads[target].method == earlier.heads[target].method:
                    carry_head(earlier, model, target, values[target])
        except ValueError as error:
            raise UserError(
                f"`model.start_from`: the run in {settings.start_from} has another backbone, "
                "image size or embedding."
            ) from error
    if (
        mean
        and not settings.start_from
        and settings.pretrained
        and record.weights
        and record.embedding
    ):
        weights = checkpoints.read_dense(record.weights, record.embedding)
        if weights[0].shape != tuple(mean.kernel.shape):
            raise UserError(
                f"{settings.backbone} has pretrained weights for an embedding of shape "
                f"{weights[0].shape}: set `model.embedding.units` to {weights[0].shape[1]}."
            )
        mean.set_weights(list(weights))
    if settings.ridge_start and not data.continues:
        start_heads(model, data)


def carry_head(
    earlier: OrdinalRegressor, model: OrdinalRegressor, target: str, values: np.ndarray
) -> None:
    """Copies a head. On a wider scale, each new logit starts as its nearest old one, made rare."""
    source, layer = earlier.head_layer(target), model.head_layer(target)
    old, new = earlier.scales[target], model.scales[target]
    if old == new or source.units == layer.units:
        layer.set_weights(source.get_weights())
        return
    places = _places(old, new)
    nearest = np.abs(np.arange(len(new))[:, None] - places).argmin(axis=1)
    columns = nearest
    if layer.units == new.num_thresholds:
        between = (places[:-1] + places[1:]) / 2
        columns = np.abs(np.arange(layer.units)[:, None] + 0.5 - between).argmin(axis=1)
    for weight, given in zip(layer.weights, source.get_weights(), strict=True):
        if given.ndim == 2:
            weight.assign(given[:, columns] if given.shape[1] == source.units else given)
        elif given.shape == tuple(weight.shape):
            weight.assign(given)
    counts = new.counts(values) + 0.1
    merged, link = np.bincount(nearest, counts, len(old)) + 1e-3, links.get(layer.link)
    before = link.prior_logits(merged / merged.sum(), old)[columns]
    after = link.prior_logits(counts / counts.sum(), new)
    layer.set_bias(np.asarray(source.bias)[columns] + after - before)


def _places(old: Scale, new: Scale) -> np.ndarray:
    """The rank on the new scale of each level of the old."""
    values = new.measure(old.levels)
    if np.isnan(values).any():
        raise UserError(f"The grades {new!r} must include those of {old!r}.")
    return new.rank(values)
