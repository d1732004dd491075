"""What the recipes of both papers share.

`PLAIN` fixes every setting that shapes training, so that no change to the project's defaults
reaches a paper's recipe.
"""

PLAIN = {
    "augment.shift": 0.0,
    "augment.zoom": 0.0,
    "augment.color": 0.0,
    "augment.camera": 0.0,
    "augment.blur_share": 0.0,
    "augment.blur": 0.0,
    "model.pretrained": True,
    "model.frozen": 0.0,
    "model.objective": "expected",
    "model.sampling": "auto",
    "model.num_samples": 50,
    "model.dropout": 0.0,
    "model.soft_labels": None,
    "model.class_weights": None,
    "model.loss_weight": 1.0,
    "model.second_loss_weight": None,
    "model.layer_options": {},
    "model.loss_options": {},
    "model.prior_biases": False,
    "model.ridge_start": False,
    "model.embedding.enabled": False,
    "model.embedding.units": None,
    "model.embedding.noise": "normalized",
    "model.embedding.initial_std": 1.0,
    "model.embedding.ordinal_weight": 1e-4,
    "model.embedding.vib_weight": 1e-5,
    "model.embedding.distance": "skl",
    "model.embedding.margin": 5.0,
    "model.embedding.mining": "hard",
    "trainer.optimizer": "adam",
    "trainer.learning_rate": 1e-4,
    "trainer.head_rate_factor": 1.0,
    "trainer.momentum": 0.9,
    "trainer.weight_decay": 0.0,
    "trainer.schedule": "steps",
    "trainer.warmup": 0.0,
    "trainer.decay_at": [],
    "trainer.keep": "last",
    "trainer.minutes": None,
    "trainer.depth_decay": 1.0,
    "trainer.distillation.weight": 1.0,
    "trainer.distillation.cache": False,
    "trainer.distillation.rounds": 1,
    "trainer.distillation.restart_share": 0.2,
}

VGG16 = {
    "data.resize": 256,
    "data.image_size": 224,
    "data.mirror": True,
    "model.backbone": "vgg16",
    "model.dropout": 0.5,
}

# The same network, with fc7 as the mean of a Gaussian embedding.
GAUSSIAN_FC7 = {
    "model.backbone": "vgg16_fc6",
    "model.embedding.enabled": True,
    "model.embedding.units": 4096,
}

# Calibration needs held-out examples even where a protocol has none.
SMALL_VALIDATION = {"data.validation_share": 0.02}
