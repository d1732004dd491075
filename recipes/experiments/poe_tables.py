"""The tables of Li et al. (2021) and its supplement."""

from collections.abc import Iterator

from recipes.experiments import poe
from recipes.experiments.experiment import Changes, Figure, percent
from recipes.experiments.table import Row, Table

_MORPH = poe.name("morph2", "classification")
_WASSERSTEIN = {"model.embedding.distance": "wasserstein", "model.embedding.margin": 100.0}
_NO_ORDINAL = {"model.embedding.ordinal_weight": 0.0}
_NO_VIB = {"model.embedding.vib_weight": 0.0}
_CATEGORIES = ("nature", "animals", "urban", "people")

# Whether each has an embedding, and what it leaves out.
_PARTS: dict[str, tuple[bool, Changes]] = {
    "": (False, {}),
    " + embedding": (True, {**_NO_ORDINAL, **_NO_VIB}),
    " + embedding + ordinal loss": (True, _NO_VIB),
    " + embedding + VIB": (True, _NO_ORDINAL),
    " + POE": (True, {}),
}
_PARTS_MAE = {
    "classification": [(2.64, 0.02), (2.45, 0.06), (2.37, 0.02), (2.39, 0.01), (2.35, 0.01)],
    "ranking": [(2.62, 0.03), (2.53, 0.06), (2.45, 0.03), (2.48, 0.02), (2.43, 0.01)],
}
_PARTS_VIOLATED = {
    "classification": {"": 28.71, " + embedding": 30.44, " + POE": 15.58},
    "ranking": {"": 19.93, " + embedding": 18.87, " + POE": 15.99},
}
_WASSERSTEIN_SCORES = {
    "adience": ("Adience", {"accuracy": percent(61.7, 4.7), "mae": Figure(0.45, 0.07)}),
    "hci": ("HCI", {"accuracy": percent(51.88, 1.98), "mae": Figure(0.72, 0.03)}),
}


def _varying(key: str, errors: dict[float, float], fixed: Changes | None = None) -> list[Row]:
    return [
        Row(
            f"{key.rpartition('.')[2]} = {value:g}",
            _MORPH,
            {"mae": Figure(mae)},
            [{**(fixed or {}), key: value}],
        )
        for value, mae in errors.items()
    ]


def _weights(key: str, errors: list[float]) -> list[Row]:
    weights = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
    return _varying(f"model.embedding.{key}", dict(zip(weights, errors, strict=True)))


def _part(head: str, part: str, published: dict[str, Figure], report: bool = False) -> Row:
    embedded, changes = _PARTS[part]
    variant = {**changes, **({"runtime.report": True} if report else {})}
    return Row(head.capitalize() + part, poe.name("morph2", head, embedded), published, [variant])


def _aesthetics() -> Iterator[Row]:
    """The paper's overall score is the mean of the four categories'."""
    for category in ("all", *_CATEGORIES):
        variants = [{"data.protocol": c} for c in _CATEGORIES if category in ("all", c)]
        data = "Overall" if category == "all" else category.capitalize()
        for method, experiment in enumerate(poe.BY_DATA["aesthetics"]):
            scores = poe.aesthetics_scores(category, method)
            yield Row(experiment.summary, experiment.name, scores, variants, data)


def _distances() -> Iterator[Row]:
    for data, (title, scores) in _WASSERSTEIN_SCORES.items():
        usual = poe.BY_DATA[data][poe.METHODS.index(("classification", True))]
        yield Row("2-Wasserstein", usual.name, scores, [_WASSERSTEIN], title)
        symmetric = {"model.embedding.distance": "skl"}
        yield Row("Symmetric KL", usual.name, usual.published, [symmetric], title)


_ROWS: dict[int, tuple[str, list[Row]]] = {
    1: (
        "margins of the symmetric KL divergence, on MORPH II",
        _varying(
            "model.embedding.margin", {1: 2.38, 2: 2.35, 5: 2.35, 10: 2.37, 20: 2.41, 50: 2.41}
        ),
    ),
    2: (
        "margins of the 2-Wasserstein distance, on MORPH II",
        _varying(
            "model.embedding.margin",
            {10: 2.40, 20: 2.41, 50: 2.37, 100: 2.36, 200: 2.38, 500: 2.39},
            _WASSERSTEIN,
        ),
    ),
    3: (
        "the embedding and its two losses, on MORPH II",
        [
            _part(head, part, {"mae": Figure(*mae)})
            for head, errors in _PARTS_MAE.items()
            for part, mae in zip(_PARTS, errors, strict=True)
        ],
    ),
    4: ("methods on MORPH II", [*map(Row.of, poe.BY_DATA["morph2"])]),
    5: ("methods on Adience", [*map(Row.of, poe.BY_DATA["adience"])]),
    6: ("methods on Image Aesthetics, by category", [*_aesthetics()]),
    7: ("methods on Historical Color Images", [*map(Row.of, poe.BY_DATA["hci"])]),
    8: (
        "the weight of the ordinal loss, on MORPH II",
        _weights("ordinal_weight", [3.89, 2.42, 2.35, 2.39, 2.38, 2.40]),
    ),
    9: (
        "the weight of the VIB loss, on MORPH II",
        _weights("vib_weight", [8.36, 2.39, 2.39, 2.35, 2.37, 2.37]),
    ),
    10: ("distances, on Adience and Historical Color Images", [*_distances()]),
    11: (
        "triplets that violate the ordinal constraint, on MORPH II",
        [
            _part(head, part, {"violated_triplets": percent(share)}, report=True)
            for head, shares in _PARTS_VIOLATED.items()
            for part, share in shares.items()
        ],
    ),
    12: (
        "the number of samples, on MORPH II",
        [
            Row("No embedding", poe.name("morph2", "classification", False), {"mae": Figure(2.64)}),
            *_varying("model.num_samples", {10: 2.43, 50: 2.35, 100: 2.36, 200: 2.34}),
        ],
    ),
}

TABLES = tuple(
    Table(f"poe_table_{number}", f"POE Table {number}: {title}", rows)
    for number, (title, rows) in _ROWS.items()
)
