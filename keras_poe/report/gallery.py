"""The surest, least sure and most wrong images."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from keras_poe.evaluation.bands import Bands
from keras_poe.evaluation.evidence import Evidence, TargetEvidence
from keras_poe.evaluation.statistics import varies
from keras_poe.report.embed import image_address
from keras_poe.text import number

IMAGES_PER_ROW = 6


@dataclass
class Example:
    name: str
    image: str
    facts: dict[str, str]


@dataclass
class Strip:
    title: str
    unit: str
    examples: list[Example]
    why_empty: str


def strips(evidence: Evidence) -> list[Strip]:
    """Three rows of images for each target. It reads only those images, in one call."""
    rows = [
        (name, target, *row)
        for name, target in evidence.targets.items()
        if target.finite
        for row in _choose(target)
    ]
    places = {name: t.own(range(len(evidence.names))) for name, t in evidence.targets.items()}
    wanted = sorted({int(places[name][i]) for name, *_, indices, _ in rows for i in indices})
    pixels = evidence.read_images(np.array(wanted)) if wanted else np.empty(0)
    images = {i: image_address(np.asarray(image)) for i, image in zip(wanted, pixels, strict=True)}
    return [
        Strip(
            f"{name}: {title}",
            target.unit,
            [
                Example(evidence.names[place], images[place], _facts(target, i))
                for i, place in zip(indices, places[name][indices], strict=True)
            ],
            why_empty,
        )
        for name, target, title, indices, why_empty in rows
    ]


def suspects(evidence: Evidence) -> list[Example]:
    return [
        Example(x.name, image_address(x.picture), {x.target: x.label, "suggested": x.suggested})
        for x in evidence.suspects
    ]


def _choose(target: TargetEvidence) -> list[tuple[str, np.ndarray, str]]:
    by_std = np.argsort(target.std, kind="stable")
    count = min(IMAGES_PER_ROW, len(by_std) // 2) if varies(target.std) else 0
    errors = target.errors
    worst = np.argsort(-errors, kind="stable")[:IMAGES_PER_ROW]
    return [
        ("surest", by_std[:count], "No image has a lower std than another."),
        ("least sure", by_std[::-1][:count], "No image has a higher std than another."),
        ("most wrong", worst[errors[worst] > 0], "Every prediction is exact."),
    ]


def _facts(target: TargetEvidence, index: int) -> dict[str, str]:
    describe = Bands(target.scale).describe
    facts = {
        "true": describe(target.labels[index]),
        "predicted": describe(target.predictions[index]),
        "std": number(target.std[index]),
    }
    if target.lower is not None and target.upper is not None:
        ends = [target.lower[index], target.upper[index]]
        if np.isfinite(ends).all():
            facts["interval"] = " to ".join(dict.fromkeys(map(describe, ends)))
    return facts
