"""Experiments that need no data of the user's."""

from recipes.experiments.experiment import Experiment

RENDERED_EYES = Experiment(
    "rendered_eyes",
    "Gaze from rendered eye patches and head pose, with the device network. No download.",
    {
        "data.builder": "rendered_eyes",
        "data.targets": ["gaze_pitch", "gaze_yaw"],
        "data.inputs": ["head_pose"],
        "data.image_size": [36, 60],
        "data.scales": {
            "gaze_pitch": {"low": -25, "high": 25, "count": 25},
            "gaze_yaw": {"low": -35, "high": 35, "count": 35},
        },
        "augment.blur_share": 0.0,  # The data has its own.
        "model.backbone": "eye_net",
        "trainer.epochs": 20,
        "trainer.learning_rate": 5e-3,
        "evaluation.joint_metric": "angular_error",
        "evaluation.tolerable_error": 2.0,
    },
)

ELPV = Experiment(
    "elpv",
    "Defect grades of solar cells, from real photographs. Needs the `elpv` extra.",
    {"data.builder": "elpv", "data.targets": ["grade"], "data.mirror": True},
)

EXPERIMENTS = (RENDERED_EYES, ELPV)
