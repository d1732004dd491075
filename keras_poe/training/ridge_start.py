"""Starting the heads from a closed-form fit, so that their first errors spare the backbone."""

import numpy as np

from keras_poe import links, ridge
from keras_poe.data.prepared import Prepared
from keras_poe.layers import GaussianDense
from keras_poe.models import OrdinalRegressor
from keras_poe.scale import Scale
from keras_poe.training.features import Cache

_MAX_EXAMPLES, _MIN_EXAMPLES = 600, 8


def start_heads(model: OrdinalRegressor, data: Prepared) -> None:
    """Heads with ordered layers, and targets with too few labels, are left as they are."""
    sample = data.train.subset(np.sort(data.train.sample(_MAX_EXAMPLES)))
    features = Cache(lambda inputs: model.mean_embedding(model.embed(inputs)), [sample]).plain
    for target, values in sample.values(data.scales).items():
        layer, scale, known = model.head_layer(target), data.scales[target], ~np.isnan(values)
        if type(layer) is GaussianDense and known.sum() >= _MIN_EXAMPLES:
            ranks = scale.rank(values[known])
            found = ridge.fit(features[known], ranks)
            spread = np.sqrt(np.mean(np.square(found.left_out - ranks)))
            slopes, offsets = _logits_by_rank(layer.link, scale, max(spread, 0.5))
            layer.kernel.assign(np.outer(found.weights, slopes))
            layer.set_bias(offsets + slopes * found.intercept)


def _logits_by_rank(link: str, scale: Scale, spread: float) -> np.ndarray:
    """For each logit, the line that best turns a rank into a bell of this spread around it."""
    centers, ranks = np.linspace(0, scale.num_thresholds, 21), np.arange(len(scale))
    distances = np.square((ranks - centers[:, None]) / spread) / 2
    # A softmax is exactly linear in the centre. Other links get a logistic's lighter demands.
    bells = np.exp(-np.minimum(distances, 600 if link == "softmax" else 12))
    logits = [links.get(link).prior_logits(bell / bell.sum(), scale) for bell in bells]
    return np.polyfit(centers, np.array(logits), 1)
