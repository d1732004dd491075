"""The crop of `data.crop=face`."""

import threading

from PIL import Image

from keras_poe.runtime.faces.finder import FaceFinder
from keras_poe.runtime.images import BadImage

# From the detector's box to the framing of UTKFace's aligned faces, on which it was measured.
_MARGIN, _RISE = 1.07, 0.01
_LOCK = threading.Lock()  # Pictures are decoded in threads.
_finders: list[FaceFinder] = []


class NoFace(BadImage):
    def __init__(self) -> None:
        super().__init__("has no face that could be found")


def face_box(image: Image.Image) -> tuple[int, int, int, int]:
    """A square around the largest face, moved and cut so that it stays within the picture.

    It is not turned upright, since that would falsify a head's pose.
    """
    with _LOCK:
        if not _finders:
            _finders.append(FaceFinder())
        face = _finders[0].face(image, halvings=3)
    if face is None:
        raise NoFace
    width, height = (max(1, min(round(_MARGIN * face.side), end)) for end in image.size)
    left = min(max(round(face.x - width / 2), 0), image.width - width)
    top = min(max(round(face.y - _RISE * face.side - height / 2), 0), image.height - height)
    return left, top, left + width, top + height
