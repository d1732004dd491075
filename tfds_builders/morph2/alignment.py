"""Aligns a face by five landmarks."""

import numpy as np
from PIL import Image

from tfds_builders.errors import Unusable

SIZE = 256
# x + iy of the eyes, the nose's tip and the mouth's corners, the image's left first: a detector's
# usual order. The paper gives no template; this one keeps the hair and the chin in the frame.
TEMPLATE = SIZE * np.array([0.37 + 0.42j, 0.63 + 0.42j, 0.5 + 0.57j, 0.395 + 0.7j, 0.605 + 0.7j])


def align(image: Image.Image, landmarks: np.ndarray) -> Image.Image:
    """Warps by the least-squares similarity between (x1, y1, ..., x5, y5) and `TEMPLATE`."""
    points = landmarks[0::2] + 1j * landmarks[1::2]
    template = TEMPLATE - TEMPLATE.mean()
    turn = np.vdot(template, points) / np.vdot(template, template)
    shift = points.mean() - turn * TEMPLATE.mean()
    error = np.abs(turn * TEMPLATE + shift - points).mean()
    if error >= 0.5 * abs(turn * (TEMPLATE[1] - TEMPLATE[0])):
        raise Unusable("landmarks do not form a face")
    to_source = (turn.real, -turn.imag, shift.real, turn.imag, turn.real, shift.imag)
    return image.transform(
        (SIZE, SIZE), Image.Transform.AFFINE, to_source, Image.Resampling.BICUBIC
    )
