"""Gaze on a device: from real eyes, and from rendered ones. docs/gaze.md has their errors.

keras-poe train --experiment=gaze --data=labels.csv --model_dir=DIR
keras-poe train --experiment=rendered_eyes --model_dir=DIR
"""

from recipes.experiments.experiment import Experiment

_PATCHES = {
    "targets": ["gaze_pitch", "gaze_yaw"],
    "inputs": ["head_pose"],
    "image_size": [36, 60],
    "equalize": True,
    # Wider than any one data set, so that an interval can hold a gaze beyond the training labels.
    "scales": {
        "gaze_pitch": {"low": -30, "high": 30, "count": 30},
        "gaze_yaw": {"low": -40, "high": 40, "count": 40},
    },
}
_TRAINING = {
    "augment.shift": 0.0,  # The camera has its own.
    "augment.camera": 1.0,
    "model.backbone": "eye_net",
    "model.decoding": "mean",  # The median would keep to the few targets of a studio.
    "model.soft_labels": "gaussian",
    "trainer.batch_size": 128,
    "trainer.learning_rate": 1e-2,
    "trainer.weight_decay": 0.05,
    "trainer.keep": "last",
}

GAZE = Experiment(
    "gaze",
    "Gaze from real eye patches and head pose, with the device network. Takes --data.",
    {
        "data.builder": "columbia_gaze",
        # Whole sections stay when --data replaces the builder, where dotted keys would not.
        "data": _PATCHES,
        "evaluation": {"joint_metric": "angular_error"},
        **_TRAINING,
        "trainer.epochs": 30,
    },
)

RENDERED_EYES = Experiment(
    "rendered_eyes",
    "The same from rendered eyes, which gives a model that anyone may ship. No download.",
    {
        "data.builder": "rendered_eyes",
        **{f"data.{key}": value for key, value in _PATCHES.items()},
        "evaluation.joint_metric": "angular_error",
        **_TRAINING,
        "trainer.epochs": 12,
    },
)

EXPERIMENTS = (RENDERED_EYES, GAZE)
