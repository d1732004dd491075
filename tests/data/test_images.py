import io
import struct
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pydicom
import pytest
from PIL import Image

from keras_poe import Preprocessing
from keras_poe.config.experiment import as_size
from keras_poe.data import depth
from keras_poe.data.source import map_ahead
from keras_poe.errors import UserError
from keras_poe.runtime.images import BadImage, open_image
from tests.data.samples import pixels

GREY = np.add.outer(np.arange(16) * 10, np.arange(24) * 4).astype("uint8")
COLOUR = np.stack([GREY, 255 - GREY, GREY // 2], axis=-1)


def decode(content, size, box=None):
    return Preprocessing(size)(content, box)


def encode(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def assert_close(actual, expected, tolerance=0):
    assert actual.dtype == np.uint8
    np.testing.assert_allclose(actual.astype(int), expected, atol=tolerance)


@pytest.mark.parametrize(
    ("kind", "mode", "tolerance"),
    [
        *[(kind, "RGB", 0) for kind in ["PNG", "WEBP", "BMP", "TIFF"]],
        ("JPEG", "RGB", 4),
        ("JPEG", "CMYK", 4),
        ("TIFF", "CMYK", 0),
        ("PNG", "RGBA", 0),
        ("PNG", "P", 0),
    ],
)
def test_colour_forms(kind, mode, tolerance):
    image = Image.fromarray(COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE)
    options = {"JPEG": {"quality": 100, "subsampling": 0}, "WEBP": {"lossless": True}}
    assert_close(decode(encode(image, kind, **options.get(kind, {})), (16, 24)), COLOUR, tolerance)


@pytest.mark.parametrize(
    ("kind", "array"),
    [
        ("PNG", GREY),
        ("PNG", np.stack([GREY, np.full_like(GREY, 255)], axis=-1)),
        ("PNG", GREY.astype("uint16") * 257),
        ("TIFF", GREY.astype("uint16") * 257),
        ("TIFF", (GREY.astype("uint16") * 257).astype(">u2")),
        ("TIFF", GREY.astype("float32") / 255),
    ],
)
def test_grey_forms_are_scaled_and_not_clipped(kind, array):
    assert_close(decode(encode(array, kind), (16, 24)), np.stack([GREY] * 3, axis=-1))


def test_transparency_shows_white():
    clear = Image.new("RGBA", (2, 2), (9, 9, 9, 0))
    assert_close(decode(encode(clear), (2, 2)), 255)
    assert_close(decode(encode(Image.new("P", (2, 2)), transparency=0), (2, 2)), 255)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, -1)])
def test_exif_rotation(kind, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode(np.rot90(COLOUR, turns), kind, exif=exif)
    assert np.abs(decode(content, (16, 24)).astype(int) - COLOUR).mean() < 4


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("shape", [(400, 600), (90, 30)])
def test_any_size_is_resized_with_antialiasing(kind, shape):
    checks = (np.indices(shape).sum(axis=0) % 2 * 255).astype("uint8")
    assert_close(decode(encode(checks, kind), (4, 6)), np.full((4, 6, 3), 128), 3)


def test_a_box_that_leaves_the_image_is_padded_with_black():
    expected = np.pad(pixels(0), [(2, 0), (0, 3), (0, 0)])[:6, 5:]
    assert_close(decode(encode(pixels(0)), (6, 6), box=(5, -2, 11, 4)), expected)


def claiming_size(side):
    content = encode(GREY)
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("content", "box", "message"),
    [
        (b"", None, "is not a JPEG"),
        (encode(pixels(0, (64, 64)), "JPEG")[:1500], None, "truncated"),
        (claiming_size(13_000), None, "more than 150,000,000 pixels"),
        (claiming_size(100_000), None, "more than 150,000,000 pixels"),
        (encode(GREY.astype("float32") * 9, "TIFF"), None, "takes 0 to 255"),
        (encode(GREY), (3, 3, 3, 9), "box"),
        (encode(GREY), (0, 0, np.nan, 9), "box"),
    ],
    ids=["empty", "cut short", "large", "huge", "floats", "empty box", "nan box"],
)
def test_bad_images(content, box, message):
    with pytest.raises(BadImage, match=message):
        decode(content, (8, 8), box)


def test_sizes():
    assert as_size(64) == as_size("64") == (64, 64)
    assert as_size([64, 128]) == as_size((64, 128)) == as_size("64x128") == (64, 128)
    for wrong in [0, -1, 1.5, True, None, "big", "64x", [1, 2, 3], 100_000]:
        with pytest.raises(UserError, match="image_size"):
            as_size(wrong)


def test_center_crop():
    np.testing.assert_array_equal(Preprocessing((4, 9), (16, 24))(COLOUR), COLOUR[6:10, 7:16])
    with pytest.raises(ValueError, match="cannot be larger"):
        Preprocessing((17, 17), (16, 24))


def test_work_in_flight_is_bounded_and_in_order():
    items = iter(range(1000))
    results = map_ahead(lambda x: -x, items, ahead=5)
    assert [next(results) for _ in range(3)] == [0, -1, -2]
    assert next(items) == 8


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (6, 1)])
def test_a_large_jpeg_keeps_the_detail_along_its_longer_side(orientation, turns):
    stripes = np.tile(np.repeat([0, 255], 4), (256, 32)).astype("uint8")
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode(np.rot90(stripes, turns), "JPEG", exif=exif)
    expected = np.asarray(Image.fromarray(stripes).resize((128, 8), Image.Resampling.BILINEAR))
    assert_close(decode(content, (8, 128))[..., 0], expected, 8)


def learnt_depth(*arrays):
    return depth.black_and_white(np.array([depth.spread(array) for array in arrays]))


@pytest.mark.parametrize(
    ("dtype", "factor", "offset"),
    [
        *[("uint16", factor, 0) for factor in (4, 16, 64)],
        ("uint16", 3, 7000),
        ("int16", 10, -1000),
        ("int32", 5000, 0),
        ("float32", 1e-5, 0),
        ("float64", 3.5, -40),
    ],
)
@pytest.mark.parametrize("colour", [False, True])
def test_deep_images_keep_their_shades(dtype, factor, offset, colour):
    shades = np.arange(256).reshape(16, 16)
    shades = np.stack([shades, shades.T, 255 - shades], -1) if colour else shades
    values = (shades * factor + offset).astype(dtype)
    contents = [imagecodecs.tiff_encode(values, photometric="rgb" if colour else "minisblack")]
    contents += [imagecodecs.png_encode(values)] if dtype == "uint16" else []
    for content in contents:
        prepare = Preprocessing((16, 16), depth=learnt_depth(open_image(bytes(content))))
        assert_close(prepare(bytes(content)), np.atleast_3d(shades) * np.ones(3), 1)


def test_a_hot_pixel_does_not_set_the_white_point():
    values = np.random.default_rng(0).integers(0, 4096, (100, 100)).astype("uint16")
    values[0, 0] = 65535
    assert learnt_depth(values) == (0, 4095)


def test_twelve_bits_are_refused_by_a_model_that_knows_none():
    with pytest.raises(BadImage, match="takes 0 to 65535"):
        decode(encode(GREY.astype("uint16") * 16), (16, 24))


def test_avif_and_heic():
    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(COLOUR)).save(file, quality=-1, chroma=444)
    for content in (encode(COLOUR, "AVIF", quality=100, subsampling="4:4:4"), file.getvalue()):
        assert_close(decode(content, (16, 24)), COLOUR, 4)


@pytest.mark.parametrize("kind", ["MONOCHROME2", "MONOCHROME1"])
def test_dicom(kind):
    dataset, file = pydicom.Dataset(), io.BytesIO()
    stored = GREY.astype("uint16") * 16
    dataset.set_pixel_data(stored if kind == "MONOCHROME2" else 4095 - stored, kind, 12)
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.RescaleSlope, dataset.RescaleIntercept = 1, -1000
    dataset.save_as(file, enforce_file_format=True)
    assert_close(Preprocessing((16, 24), depth=(-1000, 3095))(file.getvalue())[..., 0], GREY, 1)
