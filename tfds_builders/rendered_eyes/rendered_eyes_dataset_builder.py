"""The `rendered_eyes` data set."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from keras_poe.runtime.equalizing import equalized
from keras_poe.runtime.gaze.patches import HEIGHT, WIDTH
from tfds_builders import images
from tfds_builders.base import Examples, OrdinalBuilder, vector
from tfds_builders.gaze import GAZE_LABELS
from tfds_builders.rendered_eyes.render import render
from tfds_builders.rendered_eyes.scene import draw_shots, draw_subject


@dataclasses.dataclass(eq=False)
class RenderedEyesConfig(tfds.core.BuilderConfig):
    """`sizes` gives each split's number of subjects, and of pictures of each subject."""

    sizes: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)
    seed: int = 0


class RenderedEyes(OrdinalBuilder):
    """Rendered grey 36x60 patches of a left eye, with gaze and head pose; needs no download."""

    VERSION = tfds.core.Version("3.0.0")
    BUILDER_CONFIGS = [
        RenderedEyesConfig(
            name="default",
            description="32,000 / 1,000 / 2,000 pictures of 4,000 / 100 / 200 subjects.",
            sizes={"train": (4000, 8), "validation": (100, 10), "test": (200, 10)},
        ),
        RenderedEyesConfig(
            name="tiny",
            description="128 / 32 / 40 pictures, for tests.",
            sizes={"train": (16, 8), "validation": (4, 8), "test": (5, 8)},
        ),
    ]
    LABELS = GAZE_LABELS
    RENDERED = True
    PROTOCOLS = {"fixed": 1}
    IMAGE_SHAPE = (HEIGHT, WIDTH, 3)

    def _features(self) -> dict[str, Any]:
        scalars = dict.fromkeys([*self.LABELS, "blur", "closure"], np.float32)
        return {**scalars, "head_pose": vector(2)}

    def _splits(self) -> dict[str, Examples]:
        splits, first = {}, 0
        for split, (subjects, pictures) in self.builder_config.sizes.items():
            splits[split] = self._generate_examples(range(first, first + subjects), pictures)
            first += subjects
        return splits

    def _generate_examples(self, subjects: range, pictures: int) -> Examples:
        for subject in subjects:
            rng = np.random.default_rng([self.builder_config.seed, subject])
            person, shots = draw_subject(rng), draw_shots(rng, pictures)
            for index, pixels in enumerate(equalized(render(person, shots, rng))):
                name = f"s{subject:03d}_{index:03d}.png"
                example = {
                    "image": images.png(pixels),
                    "name": name,
                    "subject": f"s{subject:03d}",
                    "gaze_pitch": shots.gaze[index, 0],
                    "gaze_yaw": shots.gaze[index, 1],
                    "head_pose": (shots.head_pose + shots.pose_error)[index].astype(np.float32),
                    "blur": shots.blur[index],
                    "closure": shots.closure[index],
                }
                yield name, example
