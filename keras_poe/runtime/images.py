"""Opening pictures of any format and depth, and turning them into 8-bit RGB."""

import importlib
import io
import os
import stat
import threading
import warnings
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from keras_poe.errors import UserError

MAX_PIXELS = 150_000_000
MAX_BYTES = 2_000_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# For each EXIF orientation: whether to swap height and width, then the axes to reverse.
_UPRIGHT: dict[int, tuple[int, Any]] = {
    2: (0, 1),
    3: (0, (0, 1)),
    4: (0, 0),
    5: (1, ()),
    6: (1, 1),
    7: (1, (0, 1)),
    8: (1, 0),
}

# `MAX_PIXELS` replaces the lower limit at which Pillow only warns.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
_LOADING = threading.Lock()  # A caller may pass one unloaded PIL image twice.

Size = tuple[int, int]


class BadImage(UserError):
    """A picture cannot be used. `cause` continues a sentence that starts with its name."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"The image {cause}.")
        self.cause = cause


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise BadImage("is not a file")
        if status.st_size > MAX_BYTES:
            raise BadImage(f"is larger than {MAX_BYTES:,} bytes, the limit")
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except BadImage:
        raise
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise BadImage("does not exist") from None
    except OSError as error:
        raise BadImage(f"cannot be read ({error.strerror})") from error


def open_image(source: Any, draft: Size | None = None) -> Image.Image | np.ndarray:
    """The upright picture: a PIL image if it has 8 bits, and otherwise an array of its values.

    `source` is a path, a file's bytes, a PIL image or an array. With `draft` it is decoded as
    in format 1: a JPEG at a fraction of its size, down to 1.5 times this one.
    """
    if isinstance(source, str | os.PathLike):
        source = read_bytes(source)
    try:
        if isinstance(source, bytes):
            return _decode(source, draft)
        if isinstance(source, Image.Image):
            _check_size(*source.size)
            with _LOADING:
                source.load()
            return _upright(source)
        return _from_array(np.asarray(source))
    except (BadImage, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise _too_large() from None
    except Exception as error:  # Decoders raise many types on damaged files.
        raise BadImage(f"cannot be read ({error})") from error


def as_rgb(
    opened: Image.Image | np.ndarray, depth: tuple[float, float] | None = None
) -> Image.Image:
    """`depth` holds the values that are black and white in a picture of more than 8 bits."""
    image = _to_8_bits(opened, depth) if isinstance(opened, np.ndarray) else opened
    if image.has_transparency_data:
        page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(page, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _decode(content: bytes, draft: Size | None) -> Image.Image | np.ndarray:
    file = io.BytesIO(content)
    if content[128:132] == b"DICM":
        return _from_dicom(file)
    if content.startswith(b"\x93NUMPY"):
        return _from_array(np.load(file, allow_pickle=False))
    try:
        image = Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if content[4:8] == b"ftyp":
            return _upright(_library("pillow_heif").open_heif(file).to_pillow())
        if content.startswith(_TIFF_STARTS):  # Pillow lacks doubles, and floats in colour.
            return _from_array(_library("imagecodecs").tiff_decode(content))
        kinds = "JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP, GIF, PPM or DICOM"
        raise BadImage(f"is not a {kinds} image") from None
    _check_size(*image.size)
    if draft:
        height, width = draft[::-1] if _orientation(image) > 4 else draft
        image.draft(None, (3 * width // 2, 3 * height // 2))
    elif image.format in ("PNG", "TIFF") and "RGB" in image.mode and ";16" in str(image.tile[:1]):
        # Pillow would keep only the upper byte, where 12-bit data has 16 shades.
        swap, axes = _UPRIGHT.get(_orientation(image), (0, ()))
        pixels = _library("imagecodecs").imread(content, codec=str(image.format).lower())
        return _from_array(np.flip(pixels.swapaxes(0, swap), axes))
    return _upright(image)


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _upright(image: Image.Image) -> Image.Image | np.ndarray:
    _check_size(*image.size)
    image.load()
    if _orientation(image) in _UPRIGHT:
        image = ImageOps.exif_transpose(image)
    return _from_array(np.asarray(image)) if image.mode.startswith(("I", "F")) else image


def _from_array(pixels: np.ndarray) -> Image.Image | np.ndarray:
    shape = pixels.shape
    grey_or_colour = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
    if not (grey_or_colour and pixels.size and pixels.dtype.kind in "biuf"):
        raise BadImage(
            f"is an array of {pixels.dtype} with shape {shape}, not numbers with shape "
            "(height, width) or (height, width, channels)"
        )
    _check_size(*shape[:2])
    pixels = pixels[..., 0] if shape[2:] == (1,) else pixels
    if pixels.dtype in ("uint8", "bool"):
        return Image.fromarray(pixels)
    if not np.isfinite(pixels).all():
        raise BadImage("has values that are not finite")
    # Deep pictures lose their transparency, whose scale is unknown.
    return pixels if pixels.ndim == 2 else pixels[..., :3] if shape[2] > 2 else pixels[..., 0]


def _from_dicom(file: io.BytesIO) -> Image.Image | np.ndarray:
    """The first frame, in the modality's own units and with higher values brighter."""
    pydicom = _library("pydicom", 'pip install "keras-poe[dicom]"')
    dataset = pydicom.dcmread(file)
    _check_size(dataset.Rows, dataset.Columns)
    pixels, kind = pydicom.pixels.pixel_array(dataset, index=0), dataset.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        return _from_array(pydicom.pixels.apply_color_lut(pixels, dataset))
    if kind == "MONOCHROME1":
        pixels = (-1 if dataset.PixelRepresentation else 2**dataset.BitsStored - 1) - pixels
    return _from_array(pydicom.pixels.apply_modality_lut(pixels, dataset))


def _to_8_bits(pixels: np.ndarray, depth: tuple[float, float] | None) -> Image.Image:
    least, most = float(pixels.min()), float(pixels.max())
    if depth is None:
        # Arrays from other libraries hold 8-bit pixels in any type, or from 0 to 1.
        unit = pixels.dtype.kind == "f" and most <= 1
        deep = pixels.dtype.kind != "f" and (most > 255 or pixels.dtype.itemsize == 2)
        black, white = 0.0, 1.0 if unit else 65535.0 if deep else 255.0
        unlike = least < 0 or most > white or (deep and 0 < most < 4096)
    else:
        black, white = depth
        margin = (white - black) / 2
        beyond = (pixels < black - margin) | (pixels > white + margin)
        unlike = beyond.mean() > 0.5 or (white < 65535 and 0 < most - least < margin / 100)
    if unlike:
        raise BadImage(
            f"has values from {least:g} to {most:g}, and the model takes {black:g} to {white:g} "
            "as black to white. Save it as the training images were saved"
        )
    scaled = (pixels.astype("float32") - np.float32(black)) * np.float32(255 / (white - black))
    return Image.fromarray(np.rint(scaled).clip(0, 255).astype("uint8"))


def _library(name: str, command: str = "") -> Any:
    """A decoder that few images need, and that a device can do without."""
    try:
        return importlib.import_module(name)
    except ImportError:
        raise BadImage(f"needs {name}: {command or f'pip install {name}'}") from None


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large()


def _too_large() -> BadImage:
    return BadImage(f"has more than {MAX_PIXELS:,} pixels, the limit. Shrink it")
