"""Li et al. (2021), Learning Probabilistic Ordinal Embeddings: Tables 4 to 7.

keras-poe sweep --table=poe_table_5 --model_dir=DIR
"""

from collections.abc import Iterator

from recipes.experiments import paper, pretraining
from recipes.experiments.experiment import Changes, Experiment, Figure, percent

_BASE = {
    **paper.PLAIN,
    **paper.VGG16,
    "trainer.epochs": 50,
    "trainer.batch_size": 32,
    "trainer.decay_at": [0.6],
    "trainer.keep": "best",
}

_HEADS: dict[str, Changes] = {
    # The paper has no spread loss. Adam fits the spread's own weights however small this is.
    "regression": {"model.decoding": "mean", "model.second_loss_weight": 1e-6},
    "classification": {"model.decoding": "mode"},  # Eq. 4.
    "ranking": {"model.decoding": "count"},  # Eq. 6.
}
METHODS = [(head, embedded) for head in _HEADS for embedded in (False, True)]

_DATA: dict[str, tuple[str, Changes]] = {
    "morph2": (
        "Table 4: MORPH II, setting A",
        {
            **paper.SMALL_VALIDATION,
            "data.builder": "morph2",
            "data.protocol": "setting_a",
            "data.targets": ["age"],
            "data.scales": {"age": {"low": 16, "high": 77}},
            "trainer.keep": "last",
        },
    ),
    "adience": (
        "Table 5: Adience",
        {"data.builder": "adience", "data.protocol": "levi_hassner", "data.targets": ["age_group"]},
    ),
    "aesthetics": (
        "Table 6: Image Aesthetics, overall",
        {
            "data.builder": "image_aesthetics",
            "data.protocol": "all",
            "data.targets": ["score"],
            "trainer.head_rate_factor": 10.0,
        },
    ),
    "hci": (
        "Table 7: Historical Color Images",
        {
            "data.builder": "historical_color",
            "data.protocol": "random",
            "data.targets": ["decade"],
            "trainer.head_rate_factor": 10.0,
        },
    ),
}

# In the order of `METHODS`. MORPH's deviations are from supplement E.
_MAE = {
    "morph2": [(2.74, 0.03), (2.50, 0.01), (2.64, 0.02), (2.35, 0.01), (2.62, 0.03), (2.43, 0.01)],
    "adience": [(0.56, 0.07), (0.54, 0.05), (0.61, 0.08), (0.47, 0.06), (0.54, 0.08), (0.48, 0.07)],
    "hci": [(0.79, 0.03), (0.72, 0.02), (0.89, 0.06), (0.67, 0.04), (0.81, 0.06), (0.66, 0.05)],
}
_ACCURACY = {
    "adience": [(56.3, 4.9), (57.6, 4.2), (54.0, 6.3), (60.5, 4.4), (56.7, 6.0), (60.3, 4.4)],
    "hci": [
        (42.24, 2.91),
        (46.04, 2.87),
        (48.94, 2.54),
        (54.68, 3.21),
        (44.67, 4.24),
        (50.01, 4.12),
    ],
}
_AESTHETICS = {  # Accuracy, then MAE.
    "all": ([70.80, 71.79, 69.45, 72.44, 68.96, 72.33], [0.390, 0.376, 0.376, 0.287, 0.326, 0.289]),
    "nature": (
        [71.52, 73.44, 70.97, 73.62, 69.81, 74.40],
        [0.378, 0.360, 0.305, 0.273, 0.313, 0.268],
    ),
    "animals": (
        [70.72, 70.44, 68.02, 71.14, 69.10, 71.12],
        [0.397, 0.386, 0.342, 0.299, 0.331, 0.301],
    ),
    "urban": (
        [71.22, 72.26, 68.19, 72.78, 66.49, 72.22],
        [0.387, 0.376, 0.374, 0.281, 0.349, 0.288],
    ),
    "people": (
        [69.72, 71.02, 71.63, 72.22, 70.44, 71.58],
        [0.400, 0.385, 0.412, 0.293, 0.312, 0.298],
    ),
}


def name(data: str, head: str, embedded: bool = True) -> str:
    return f"poe_{data}_{head}{'' if embedded else '_baseline'}"


def aesthetics_scores(category: str, method: int) -> dict[str, Figure]:
    accuracy, mae = _AESTHETICS[category]
    return {"accuracy": percent(accuracy[method]), "mae": Figure(mae[method])}


def _scores(data: str, method: int) -> dict[str, Figure]:
    if data == "aesthetics":
        return aesthetics_scores("all", method)
    accuracy = {"accuracy": percent(*_ACCURACY[data][method])} if data in _ACCURACY else {}
    return {**accuracy, "mae": Figure(*_MAE[data][method])}


def _experiments(data: str) -> Iterator[Experiment]:
    title, changes = _DATA[data]
    for method, (head, embedded) in enumerate(METHODS):
        start = pretraining.EMBEDDED if embedded else pretraining.PLAIN
        embedding = paper.GAUSSIAN_FC7 if embedded else {}
        yield Experiment(
            name(data, head, embedded),
            f"{head.capitalize()}{' + POE' if embedded else ''}",
            {**_BASE, **changes, "model.head": head, **_HEADS[head], **embedding},
            f"POE {title}",
            _scores(data, method),
            start.name if data == "morph2" else "",
        )


BY_DATA = {data: tuple(_experiments(data)) for data in _DATA}
EXPERIMENTS = tuple(experiment for group in BY_DATA.values() for experiment in group)
