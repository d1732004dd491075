"""A frame with its gaze drawn on it."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from keras_poe.runtime.faces.sampling import as_frame
from keras_poe.runtime.gaze.angles import to_direction
from keras_poe.runtime.gaze.results import Gaze

_ANSWER, _NO_ANSWER = (0, 230, 255), (255, 150, 0)
_LENGTH = 100.0  # Of a line of sight, in millimetres.


def annotated(picture: Any, gaze: Gaze) -> Image.Image:
    """A copy with a line from each eye that was used, and the region in which it may end."""
    frame = as_frame(picture)
    image = frame.copy() if isinstance(frame, Image.Image) else Image.fromarray(frame)
    pen, size = ImageDraw.Draw(image, "RGBA"), max(10, min(image.size) // 25)
    text, color = f"no answer: {gaze.reason}", _NO_ANSWER
    if gaze.angles and gaze.camera:
        value, _, (down, right), (up, left) = gaze.angles
        text, color = "pitch {:+.0f}, yaw {:+.0f}".format(*value), _ANSWER
        corners = [(down, right), (down, left), (up, left), (up, right)]
        directions = to_direction(np.array([value, *corners]))
        for centre in (eye.view.centre for eye in gaze.eyes if not eye.reason):
            # As seen along the line to the eye, so that a look into the lens has no length.
            start = gaze.camera.project(centre)
            aside = directions - np.outer(directions @ centre, centre) / (centre @ centre)
            tip, *region = gaze.camera.project(centre + min(_LENGTH, centre[2] / 2) * aside)
            pen.polygon(np.ravel(region).tolist(), fill=(*color, 50), outline=color)
            pen.line([*start, *tip], fill=color, width=max(1, size // 8))
    pen.text((size // 2, size // 3), text, color, font_size=size, stroke_width=1, stroke_fill=0)
    return image
