"""Guo et al. (2021), Order Regularization on Ordinal Loss: Table 1.

keras-poe sweep --table=or_table_1c --model_dir=DIR
"""

import dataclasses
from collections.abc import Iterator

from recipes.experiments import paper, pretraining
from recipes.experiments.experiment import Changes, Experiment, Figure

_BASE = {**paper.PLAIN, "model.head": "ranking", "model.decoding": "count"}  # Eqs. 3 and 4.


def _penalties(
    plane: float, gap: float, norm_variance: float, gaps: tuple[float, float]
) -> dict[str, float]:
    """λ_p, λ_Δ, α_var and (m_min, m_max). Biases start at zero, as in a plain dense layer."""
    return {
        "plane_weight": plane,
        "gap_weight": gap,
        "norm_variance_weight": norm_variance,
        "min_gap": gaps[0],
        "max_gap": gaps[1],
        "initial_gap": 0.0,
    }


PENALTIES = {
    "biwi": _penalties(1.5, 0.03, 0.2, (0.4, 0.8)),
    "morph2": _penalties(0.5, 0.01, 0.2, (0.5, 1.0)),
    "mpii_gaze": _penalties(0.5, 0.01, 0.2, (0.5, 1.0)),
    "gaze_capture": _penalties(1.0, 0.01, 0.5, (0.5, 1.0)),
}
TITLES = {
    "biwi": "Table 1a: head pose, from 300W-LP to BIWI",
    "morph2": "Table 1b: MORPH II, subject-exclusive",
    "mpii_gaze": "Table 1c: MPIIGaze",
    "gaze_capture": "Table 1d: GazeCapture",
}

# A scale's `count` is of intervals: one more than the paper's N classifiers.
_ANGLES = ("yaw", "pitch", "roll")
_POSE = {
    **paper.SMALL_VALIDATION,
    "data.builder": "pose_300w_lp",
    "data.test_builder": "biwi_head_pose",
    "data.targets": list(_ANGLES),
    "data.scales": {angle: {"low": -99, "high": 99, "count": 67} for angle in _ANGLES},
    "trainer.epochs": 50,
    "trainer.batch_size": 16,
}
_HOPENET = {
    **_POSE,
    "data.protocol": "hopenet",
    "data.box": "hopenet_square",
    "data.resize": 240,
    "data.image_size": 224,
    "data.mirror": True,
    "data.mirror_negates": ["yaw", "roll"],
    "augment.blur_share": 0.05,
    "augment.blur": 0.015,
    "model.backbone": "resnet50",
    "trainer.head_rate_factor": 5.0,
}
_FSANET = {
    **_POSE,
    "data.protocol": "fsanet",
    "data.box": "fsanet_box",
    "data.image_size": 64,
    "augment.shift": 0.125,
    "augment.zoom": 0.2,
    "model.backbone": "fsanet",
}
_EFFICIENTNET = {**_FSANET, "data.image_size": 224, "model.backbone": "efficientnet_b0_capsules"}

# Yaw, pitch, roll and their mean: for the ordinal loss, then with order regularization.
_NETWORKS = {
    "hopenet": ("ResNet-50", _HOPENET, (5.51, 7.56, 3.68, 5.59), (4.96, 6.90, 3.54, 5.13)),
    "fsanet": ("FSA-Net", _FSANET, (4.12, 5.26, 3.50, 4.29), (3.97, 4.87, 3.62, 4.15)),
    "efficientnet": (
        "EfficientNet-B0",
        _EFFICIENTNET,
        (3.88, 4.50, 3.23, 3.87),
        (3.68, 4.36, 3.02, 3.69),
    ),
}

_MORPH = {
    **paper.VGG16,
    **paper.SMALL_VALIDATION,
    "data.builder": "morph2",
    "data.protocol": "subject_exclusive",
    "data.targets": ["age"],
    "data.scales": {"age": {"low": 12.5, "high": 80.5, "count": 34}},
    "trainer.optimizer": "sgd",
    "trainer.learning_rate": 1e-3,
    "trainer.epochs": 45,
    "trainer.batch_size": 64,
    "trainer.decay_at": [1 / 3, 2 / 3],
}
_MPII_GAZE = {
    **paper.SMALL_VALIDATION,
    "data.builder": "mpii_gaze",
    "data.protocol": "leave_one_out",
    "data.targets": ["gaze_pitch", "gaze_yaw"],
    "data.inputs": ["head_pose"],
    "data.image_size": [36, 60],
    "data.scales": {"gaze_pitch": {"count": 11}, "gaze_yaw": {"count": 17}},
    "model.backbone": "eye_vgg16",
    "trainer.epochs": 20,
    "trainer.batch_size": 64,
    "trainer.decay_at": [0.75],
    "evaluation.joint_metric": "angular_error",
}
_GAZE_CAPTURE = {
    "data.builder": "gaze_capture",
    "data.protocol": "iphone_portrait",
    "data.targets": ["x", "y"],
    "data.inputs": ["left_eye", "right_eye", "face_grid"],
    "data.image_size": 224,
    "data.scales": {"x": {"count": 16}, "y": {"count": 29}},
    "model.backbone": "itracker",
    "trainer.optimizer": "sgd",
    "trainer.learning_rate": 1e-3,
    "trainer.weight_decay": 5e-4,
    "trainer.epochs": 30,
    "trainer.batch_size": 256,
    "trainer.decay_at": [0.5],
    "trainer.keep": "best",
    "evaluation.joint_metric": "euclidean_error",
}


def _pair(
    data: str, changes: Changes, plain: dict[str, float], ours: dict[str, float], network: str = ""
) -> Iterator[Experiment]:
    """The ordinal loss alone, then with order regularization."""
    name = f"or_{data}_{network}" if network else f"or_{data}"
    ordered = {"model.head": "ordered", "model.layer_options": PENALTIES[data]}
    for suffix, label, head, scores in (
        ("_baseline", "Ordinal", {}, plain),
        ("", "Ordinal + OR", ordered, ours),
    ):
        yield Experiment(
            name + suffix,
            f"{_NETWORKS[network][0]}, {label}" if network else label,
            {**_BASE, **changes, **head},
            f"OR {TITLES[data]}",
            {metric: Figure(score) for metric, score in scores.items()},
            pretraining.PLAIN.name if data == "morph2" else "",
        )


def _poses() -> Iterator[Experiment]:
    metrics = (*(f"mae/{angle}" for angle in _ANGLES), "mae")
    for network, (_, changes, *scores) in _NETWORKS.items():
        plain, ours = (dict(zip(metrics, row, strict=True)) for row in scores)
        yield from _pair("biwi", changes, plain, ours, network)


def _gaze_capture() -> Iterator[Experiment]:
    metric = "euclidean_error"
    plain, ours = _pair("gaze_capture", _GAZE_CAPTURE, {metric: 1.80}, {metric: 1.73})
    yield from (plain, ours)
    yield dataclasses.replace(
        ours,
        name=f"{ours.name}_tat",
        summary=f"{ours.summary} + TAT",
        changes={**ours.changes, "trainer.distillation.rounds": 4},
        published={metric: Figure(1.71)},
    )


BY_DATA = {
    "biwi": tuple(_poses()),
    "morph2": tuple(_pair("morph2", _MORPH, {"mae": 2.78}, {"mae": 2.65})),
    "mpii_gaze": tuple(
        _pair("mpii_gaze", _MPII_GAZE, {"angular_error": 4.71}, {"angular_error": 4.49})
    ),
    "gaze_capture": tuple(_gaze_capture()),
}
EXPERIMENTS = tuple(experiment for group in BY_DATA.values() for experiment in group)
