"""The one way from a picture to a model's input: for training, prediction and devices alike."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from keras_poe.errors import UserError
from keras_poe.runtime import images
from keras_poe.runtime.equalizing import equalized
from keras_poe.runtime.faces.cropping import face_box
from keras_poe.runtime.images import BadImage, Size


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """What is done to a picture, in the order depth, box, face, resize, equalise, crop.

    Call it to do that.

    Attributes:
        size: The height and width that the model sees.
        resize: A larger size to stretch to first, from whose middle `size` is cropped.
        box: The columns that held each training image's box, if they were cropped to one.
        depth: The values that are black and white in images of more than 8 bits. By default
            they are 0 and 65,535, or 0 and 1 for floats.
        categories: For each further input that is a category, the name of each of its places.
        legacy: Whether it is format 1's, which decodes a large JPEG at a fraction of its size.
        equalize: Whether pictures are made grey, and their histograms equalised.
        face: Whether pictures are cropped to their largest face.

    Example:

    >>> Preprocessing((4, 6))(np.zeros((100, 80), "uint8")).shape
    (4, 6, 3)
    """

    size: Size
    resize: Size | None = None
    box: tuple[str, ...] = ()
    depth: tuple[float, float] | None = None
    categories: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    legacy: bool = False
    equalize: bool = False
    face: bool = False

    def __post_init__(self) -> None:
        if any(whole < part for whole, part in zip(self.stored_size, self.size, strict=True)):
            raise UserError(
                "`data.image_size` is cropped from `data.resize`, so it cannot be larger. "
                "Received: image_size={}x{}, resize={}x{}".format(*self.size, *self.stored_size)
            )

    @property
    def stored_size(self) -> Size:
        return self.resize or self.size

    def __call__(self, image: Any, box: Sequence[float] | None = None) -> np.ndarray:
        """Upright RGB pixels, `uint8` of shape `(*size, 3)`.

        Args:
            image: A path, a file's bytes, a PIL image or an array, of any size.
            box: `(x0, y0, x1, y1)` in the upright picture's pixels. Beyond its edges is black.

        Raises:
            BadImage: A `ValueError` that says why the picture cannot be used.
        """
        return self.crop(np.asarray(self.resized(self.open(image), box)))

    def open(self, image: Any) -> Image.Image | np.ndarray:
        draft = (2**20, 2**20) if self.box else self.stored_size
        return images.open_image(image, draft if self.legacy else None)

    def resized(self, opened: Image.Image | np.ndarray, box: Any = None) -> Image.Image:
        """An opened picture at `stored_size`, from which training takes its own crops."""
        whole = self.legacy and isinstance(opened, np.ndarray) and opened.dtype.kind != "f"
        image = images.as_rgb(opened, (0, 65535) if whole else self.depth)
        if box is not None:
            x0, y0, x1, y1 = np.rint(box).tolist()
            if not (x0 < x1 and y0 < y1 and (x1 - x0) * (y1 - y0) <= images.MAX_PIXELS):
                raise BadImage(f"has an empty or unbounded box, {(x0, y0, x1, y1)}")
            if not self.legacy and (x0 >= image.width or y0 >= image.height or min(x1, y1) <= 0):
                raise BadImage(f"has a box outside it, {(x0, y0, x1, y1)}")
            image = image.crop((x0, y0, x1, y1))
        if self.face:
            image = image.crop(face_box(image))
        gap = None if self.legacy else 1.5
        image = image.resize(self.stored_size[::-1], Image.Resampling.BILINEAR, reducing_gap=gap)
        if self.equalize:
            return Image.fromarray(equalized(np.asarray(image.convert("L")))).convert("RGB")
        return image

    def crop(self, pixels: np.ndarray) -> np.ndarray:
        """The middle of images of shape `(..., *stored_size, 3)`."""
        (height, width), (rows, columns) = self.size, pixels.shape[-3:-1]
        top, left = (rows - height) // 2, (columns - width) // 2
        return pixels[..., top : top + height, left : left + width, :]

    def get_config(self) -> dict[str, Any]:
        # These two are left out while they are off, so that earlier readers take the result.
        given = dataclasses.asdict(self)
        given = {key: x for key, x in given.items() if x or key not in ("equalize", "face")}
        return {key: list(x) if isinstance(x, tuple) else x for key, x in given.items()}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Preprocessing":
        given: Any = {key: tuple(x) if isinstance(x, list) else x for key, x in config.items()}
        return cls(**given)
