"""VGG-16 on IMDB-WIKI, from which both papers' MORPH models start. Neither gives its schedule."""

from recipes.experiments import paper
from recipes.experiments.experiment import Experiment

_GROUP = "Pre-training for MORPH II"
_CHANGES = {
    **paper.PLAIN,
    **paper.VGG16,
    **paper.SMALL_VALIDATION,
    "data.builder": "imdb_wiki",
    "data.targets": ["age"],
    "data.scales": {"age": {"low": 0, "high": 100}},
    "data.test_share": 0.02,
    "model.head": "classification",
    "model.decoding": "mean",
    "trainer.epochs": 20,
    "trainer.batch_size": 64,
    "trainer.decay_at": [0.6],
    "trainer.keep": "best",
}
_NO_NOISE = {
    "model.embedding.initial_std": 1e-3,
    "model.embedding.ordinal_weight": 0.0,
    "model.embedding.vib_weight": 0.0,
    "model.objective": "marginal",
}

PLAIN = Experiment("imdb_wiki", "Age by classification", _CHANGES, _GROUP)
EMBEDDED = Experiment(
    "imdb_wiki_embedded",
    "The same, with fc7 in the embedding",
    {**_CHANGES, **paper.GAUSSIAN_FC7, **_NO_NOISE},
    _GROUP,
)

EXPERIMENTS = (PLAIN, EMBEDDED)
