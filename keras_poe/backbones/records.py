"""All that the pipeline knows about each backbone. Importing this loads no TensorFlow."""

import dataclasses
import difflib
from pathlib import Path
from typing import Any

from keras_poe.errors import UserError

# Each channel's mean and deviation, for pixels from 0 to 1.
Normalization = tuple[tuple[float, ...], tuple[float, ...]]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CENTERED = (0.5,), (0.5,)


@dataclasses.dataclass(frozen=True)
class Weights:
    """A model on the Hugging Face Hub, at one commit; or at its latest, without a `revision`."""

    repository: str
    revision: str | None = None
    licence: str = ""
    layout: str = "timm"  # Or a key of `transformer_weights.LAYOUTS`.


@dataclasses.dataclass(frozen=True)
class Backbone:
    """
    Attributes:
        network: Its function in `keras_poe.architectures`; empty for a KerasHub preset.
        weights: Its pretrained weights, if it has any.
        normalization: What the network does to its pixels first.
        size: The image size that it gets by default.
        min_size: The shortest image side that it accepts; for a transformer, its patch's.
        frozen: The share of its layers, from the lowest, that is kept fixed by default.
        depth_decay: Its lowest layer's rate by default, as a share of the highest's.
        rate: A peak rate for Adam or Muon, whose steps ignore the size of the weights.
            ResNet-18's here are about 0.25, ten times those of VGG-16.
        cpu_precision: Its fastest policy on a CPU that has bfloat16 instructions.
        added: The layers that are not in its checkpoint.
        embedding: The checkpoint's module that a Gaussian embedding's mean starts from.
        whole: Whether it is the checkpoint's own network, and so answers to its hub name too.
    """

    network: str
    weights: Weights | None = None
    normalization: Normalization = IMAGENET
    size: int = 128
    min_size: int = 1
    frozen: float = 0.0
    depth_decay: float = 1.0
    rate: float = 3e-3
    cpu_precision: str = "mixed_bfloat16"
    added: tuple[str, ...] = ()
    embedding: str = ""
    whole: bool = False

    @property
    def patch(self) -> int:
        """The side of a transformer's patches; 0 for other networks."""
        return self.min_size if self.weights and self.weights.layout != "timm" else 0

    def depths(
        self, trained: bool, frozen: float | None, depth_decay: float | None
    ) -> tuple[float, float]:
        """The two as given, or their defaults. Weights that are not `trained` all train alike."""
        usual = (self.frozen, self.depth_decay) if trained else (0.0, 1.0)
        return (
            usual[0] if frozen is None else frozen,
            usual[1] if depth_decay is None else depth_decay,
        )


def _timm(name: str, revision: str, licence: str = "Apache-2.0") -> Weights:
    return Weights(f"timm/{name}", revision, licence)


_RESNET18 = _timm("resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
_RESNET50 = _timm("resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef")
_MOBILENET = _timm("mobilenetv3_small_100.lamb_in1k", "76b303ec28c466e9df37f4745dfb7aef20ab87ae")
_MOBILENET_V4 = _timm(
    "mobilenetv4_conv_small.e2400_r224_in1k", "331fb803779522b685cf942e15f914fb6741c1eb"
)
_EFFICIENTNET = _timm("efficientnet_b0.ra_in1k", "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a")
_VGG16 = _timm("vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", "BSD-3-Clause")
_DINOV2_SMALL, _DINOV2_BASE, _VIT_BASE, _SIGLIP_BASE = (
    Weights(repository, revision, "Apache-2.0", layout)
    for repository, revision, layout in (
        ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "dinov2"),
        ("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415", "dinov2"),
        ("google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3", "vit"),
        ("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", "siglip"),
    )
)
# The tokens and the first four blocks stay fixed.
_TRANSFORMER: dict[str, Any] = {"rate": 1e-4, "frozen": 0.35, "depth_decay": 0.12}
_CAPSULES = ("tap6", "tap4", "tap2", "score", "mix", "select", "capsules")
_DENSE = ("dense1", "dense1_bn", "dense2", "dense2_bn")

# Depthwise convolutions are slower in bfloat16.
RECORDS = {
    record.network: record
    for record in (
        Backbone("resnet18", _RESNET18, whole=True),
        Backbone("resnet50", _RESNET50, whole=True),
        Backbone("mobilenet_v3", _MOBILENET, rate=1e-3, cpu_precision="float32", whole=True),
        Backbone("mobilenet_v4", _MOBILENET_V4, rate=1e-3, cpu_precision="float32", whole=True),
        Backbone("efficientnet_b0", _EFFICIENTNET, rate=1e-3, cpu_precision="float32", whole=True),
        Backbone(
            "efficientnet_b0_capsules",
            _EFFICIENTNET,
            rate=1e-3,
            cpu_precision="float32",
            added=_CAPSULES,
        ),
        Backbone("vgg16", _VGG16, min_size=32, rate=2e-4),
        Backbone("vgg16_fc6", _VGG16, min_size=32, rate=2e-4, embedding="pre_logits.fc2"),
        Backbone("eye_vgg16", _VGG16, min_size=32, rate=2e-4, added=_DENSE),
        Backbone("dinov2_small", _DINOV2_SMALL, size=112, min_size=14, whole=True, **_TRANSFORMER),
        Backbone("dinov2_base", _DINOV2_BASE, size=112, min_size=14, whole=True, **_TRANSFORMER),
        Backbone("vit_base", _VIT_BASE, CENTERED, min_size=16, **_TRANSFORMER),
        Backbone("siglip_base", _SIGLIP_BASE, CENTERED, min_size=16, whole=True, **_TRANSFORMER),
        Backbone("fsanet", min_size=8, cpu_precision="float32"),
        Backbone("itracker", min_size=35, rate=2e-4),
        Backbone("eye_net", normalization=CENTERED),
        Backbone("tiny", normalization=CENTERED),
    )
}
_BY_REPOSITORY = {r.weights.repository: r for r in RECORDS.values() if r.weights and r.whole}


def find(name: str) -> Backbone:
    """The record of a name, or one for a KerasHub preset: a hub model's name, or a folder."""
    if name in RECORDS:
        return RECORDS[name]
    repository = name.removeprefix("hf://")
    preset = Backbone("", rate=5e-4, cpu_precision="float32")
    if name and Path(name).expanduser().is_dir():
        return preset
    if name.startswith(("hf://", "timm/")):
        hub = dataclasses.replace(preset, weights=Weights(repository))
        return _BY_REPOSITORY.get(repository, hub)
    nearest = difflib.get_close_matches(name.lower(), RECORDS, n=1, cutoff=0)[0]
    raise UserError(
        f"Unknown backbone {name!r}. Did you mean {nearest!r}? Choose one of "
        f"{', '.join(RECORDS)}; or give hf://owner/model, timm/model or a preset's folder."
    )
