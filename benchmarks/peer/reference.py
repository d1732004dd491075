"""Records dlordinal's and coral-pytorch's outputs on small seeded inputs.

    python -m benchmarks.peer.reference

The tests compare keras_poe with the recorded values, and so need no PyTorch. Each case holds the
`parameters` given to the library and its results. Losses are reduced over the batch by the library.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from coral_pytorch import dataset as coral_labels
from coral_pytorch import losses as coral_losses
from coral_pytorch.layers import CoralLayer
from dlordinal import losses, output_layers, soft_labelling
from torch import Tensor, nn

from benchmarks.peer.environment import versions

OUTPUT = Path(__file__).parents[2] / "tests" / "library" / "peer_values.json"
CLASSES = 5
TABLE_SIZES = (3, 5, 8)

Case = dict[str, Any]

# Each kind's table function, its loss, and the parameters to record it with.
SOFT_LABELS: dict[str, tuple[Any, Any, list[dict[str, float]]]] = {
    "triangular": (
        soft_labelling.get_triangular_soft_labels,
        losses.TriangularLoss,
        [{"alpha2": 0.05}, {"alpha2": 0.01}],
    ),
    "beta": (soft_labelling.get_beta_soft_labels, losses.BetaLoss, [{}]),
    "binomial": (soft_labelling.get_binomial_soft_labels, losses.BinomialLoss, [{}]),
    "exponential": (
        soft_labelling.get_exponential_soft_labels,
        losses.ExponentialLoss,
        [{"p": 1.0, "tau": 1.0}, {"p": 2.0, "tau": 2.0}],
    ),
}


def make_inputs() -> dict[str, Tensor]:
    """A batch of six, rounded so that the file holds the inputs exactly."""
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return (1.2 * torch.randn(shape, generator=generator)).round(decimals=2)

    return {
        "labels": torch.tensor([0, 4, 2, 1, 3, 2]),
        "logits": draw(6, CLASSES),
        "threshold_logits": draw(6, CLASSES - 1),
        "scores": draw(6, 1),
        "class_weights": torch.tensor([0.5, 1.0, 2.0, 1.5, 3.0]),
    }


def soft_label_tables() -> dict[str, list[Case]]:
    """Tables by number of classes. Row i is the target distribution for label i."""
    return {
        name: [
            {"parameters": given, "tables": {n: table(n, **given) for n in TABLE_SIZES}}
            for given in settings
        ]
        for name, (table, _, settings) in SOFT_LABELS.items()
    }


def softmax_losses(inputs: dict[str, Tensor]) -> dict[str, list[Case]]:
    """Losses on `logits` and `labels`. `weighted_loss` also uses `class_weights`."""
    logits, labels, weights = inputs["logits"], inputs["labels"], inputs["class_weights"]

    def cases(make: Any, settings: list[Case], **fixed: Any) -> list[Case]:
        return [
            {
                "parameters": given,
                "loss": make(**fixed, **given)(logits, labels),
                "weighted_loss": make(**fixed, **given, weight=weights)(logits, labels),
            }
            for given in settings
        ]

    def soft_loss(kind: Any, weight: Tensor | None = None, **given: float) -> nn.Module:
        return kind(nn.CrossEntropyLoss(weight=weight), CLASSES, **given)

    kappas: list[Case] = [
        {"penalization_type": penalty, "use_logarithm": logarithm}
        for penalty in ("quadratic", "linear")
        for logarithm in (False, True)
    ]
    distances = [{"alpha": 0.5}, {"alpha": 1.0}, {"alpha": 2.0}, {"alpha": 2.0, "margin": 0.05}]
    return {
        "cross_entropy": cases(nn.CrossEntropyLoss, [{}]),
        **{
            name: cases(soft_loss, [{**s, "eta": e} for s in settings for e in (1, 0.8)], kind=kind)
            for name, (_, kind, settings) in SOFT_LABELS.items()
        },
        "sord": cases(
            losses.SORDLoss,
            [{"alpha": 1.0}, {"alpha": 2.0}],
            num_classes=CLASSES,
            train_targets=labels,
        ),
        "earth_movers": [{"parameters": {}, "loss": losses.EMDLoss(CLASSES)(logits, labels)}],
        "weighted_kappa": cases(losses.WKLoss, kappas, num_classes=CLASSES, use_logits=True),
        "class_distance_weighted": cases(losses.CDWCELoss, distances, num_classes=CLASSES),
    }


def passing_input(layer: nn.Module) -> nn.Module:
    """`layer`, with the identity for its dense part, so that it acts on given logits."""
    for dense in layer.children():
        if isinstance(dense, nn.Linear):
            nn.init.eye_(dense.weight)
            if dense.bias is not None:
                nn.init.zeros_(dense.bias)
    return layer


def coral(inputs: dict[str, Tensor]) -> Case:
    """CORAL on `scores`, with the layer's initial biases."""
    layer = passing_input(CoralLayer(1, CLASSES))
    logits = layer(inputs["scores"])
    above = coral_labels.levels_from_labelbatch(inputs["labels"], CLASSES)
    importance = inputs["class_weights"][:-1]
    return {
        "parameters": {"biases": layer.coral_bias, "importance_weights": importance},
        "logits": logits,
        "losses": coral_losses.coral_loss(logits, above, reduction=None),
        "loss": coral_losses.coral_loss(logits, above),
        "importance_weighted_loss": coral_losses.coral_loss(logits, above, importance),
        "predictions": coral_labels.proba_to_label(logits.sigmoid()),
    }


def corn(inputs: dict[str, Tensor]) -> Case:
    """CORN on `threshold_logits`. `losses` are those of each example as a batch of one."""
    logits, labels = inputs["threshold_logits"], inputs["labels"]
    loss = losses.CORNLoss(CLASSES)
    return {
        "parameters": {},
        "losses": [loss(*pair) for pair in zip(logits.split(1), labels.split(1), strict=True)],
        "loss": loss(logits, labels),
        "coral_pytorch_loss": coral_losses.corn_loss(logits, labels, CLASSES),
        "predictions": coral_labels.corn_label_from_logits(logits),
    }


def cumulative_link(scores: Tensor, link: str) -> Case:
    """Probabilities at thresholds other than the initial, evenly spaced ones."""
    layer = output_layers.CLM(CLASSES, link)
    first, root_gaps = torch.tensor([-1.5]), torch.tensor([0.9, 1.2, 0.7])
    layer.load_state_dict({"thresholds_b_": first, "thresholds_a_": root_gaps})
    thresholds = torch.cat([first, root_gaps**2]).cumsum(0)
    return {"parameters": {"link": link, "thresholds": thresholds}, "probabilities": layer(scores)}


def poisson(scores: Tensor, tau: float) -> Case:
    layer = passing_input(output_layers.PoissonLayer(in_features=1, num_classes=CLASSES))
    layer.log_tau.copy_(torch.tensor(tau).log())
    return {"parameters": {"tau": tau}, "probabilities": layer(scores)}


def heads(inputs: dict[str, Tensor]) -> dict[str, list[Case]]:
    """Output layers. Stick-breaking reads `logits`; those after it read `scores`."""
    scores = inputs["scores"]
    sticks = passing_input(output_layers.StickBreakingLayer(CLASSES, CLASSES))(inputs["logits"])
    binomial = passing_input(output_layers.BinomialLayer(in_features=1, num_classes=CLASSES))
    return {
        "coral": [coral(inputs)],
        "corn": [corn(inputs)],
        "stick_breaking": [
            {"parameters": {}, "outputs": sticks, "probabilities": sticks.softmax(1)}
        ],
        "cumulative_link": [cumulative_link(scores, k) for k in ("logit", "probit", "cloglog")],
        "binomial": [{"parameters": {}, "probabilities": binomial(scores)}],
        "poisson": [poisson(scores, tau) for tau in (1.0, 0.5)],
    }


def to_json(value: Any, indent: str = "") -> str:
    """JSON with numbers to seven decimal places, and each array on one line."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict) and value:
        lines = [f'{indent} "{key}": {to_json(item, indent + " ")}' for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list):
        return "[" + ",".join(to_json(item, indent) for item in value) + "]"
    return json.dumps(round(value, 7) if isinstance(value, float) else value, allow_nan=False)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=OUTPUT, help="the JSON file to write")
    output = parser.parse_args().output
    inputs = make_inputs()
    values = {
        "command": "python -m benchmarks.peer.reference",
        "versions": versions(),
        "inputs": {name: tensor.double().round(decimals=2) for name, tensor in inputs.items()}
        | {"labels": inputs["labels"]},
        "soft_labels": soft_label_tables(),
        "losses": softmax_losses(inputs),
        "heads": heads(inputs),
    }
    output.write_text(to_json(values) + "\n")


if __name__ == "__main__":
    main()
