"""Finding, downloading and reading raw files."""

import functools
import http.server
import io
import shutil
import threading

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.builders.fixtures import write_fixture
from tests.builders.fixtures.files import write
from tfds_builders import HistoricalColor, MissingData, images, sources
from tfds_builders.errors import Unusable


@pytest.fixture
def served_archive(tmp_path, monkeypatch):
    """Points historical_color at an archive on a loopback server, and returns the file."""
    monkeypatch.undo()  # Lets downloads run.
    write_fixture("historical_color", tmp_path / "raw")
    shutil.make_archive(tmp_path / "hci", "tar", tmp_path / "raw")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            HistoricalColor, "URL", f"http://127.0.0.1:{server.server_port}/hci.tar"
        )
        yield tmp_path / "hci.tar"
        server.shutdown()


def test_a_public_archive_is_downloaded(served_archive, build):
    assert len(build("historical_color").table) == 65


def test_a_dead_address_asks_for_a_manual_copy(served_archive, build):
    served_archive.unlink()
    with pytest.raises(MissingData, match=r"404.*in manual_dir"):
        build("historical_color")


def test_a_web_page_in_place_of_the_archive_is_refused(served_archive, build):
    served_archive.write_text("<html>Moved</html>")
    with pytest.raises(MissingData, match="delete it and fetch it again"):
        build("historical_color")


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
def test_a_truncated_archive_is_refused(kind, tmp_path):
    write(tmp_path / "raw/a.jpg", np.random.default_rng(0).bytes(50_000))
    shutil.make_archive(tmp_path / "data", kind, tmp_path / "raw")
    (path,) = tmp_path.glob("data.*")
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(MissingData, match=path.name):
        [file.read() for file in sources.Source(path, print).files((".jpg",))]


def test_folders_follow_links_once_and_count_hidden_files_once(tmp_path):
    for name in ("root/a.JPG", "root/._a.jpg", "root/__MACOSX/b.jpg", "elsewhere/c.jpg"):
        write(tmp_path / name, b"x")
    (tmp_path / "root/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "root/loop").symlink_to(tmp_path / "root")
    skipped = []
    source = sources.Source(tmp_path / "root", skipped.append)
    for _ in range(2):
        paths = [str(file.path) for file in source.files((".jpg",))]
        assert paths == ["root/a.JPG", "root/link/c.jpg"]
    assert skipped == ["hidden file"] * 2


def test_the_nearest_match_is_found(tmp_path):
    for name in ("a/b/c/wiki.mat", "z/wiki.mat", ".trash/wiki.mat"):
        write(tmp_path / name, b"")
    assert sources.find(tmp_path, ["wiki.mat"]) == (tmp_path / "z", tmp_path / "z/wiki.mat")
    assert sources.find(tmp_path / "absent", ["wiki.mat"]) is None


def test_an_oversized_file_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_MIB", 1)
    write(tmp_path / "a.jpg", bytes(2**20 + 1))
    with pytest.raises(Unusable, match="too large"):
        [file.read() for file in sources.Source(tmp_path, print).files((".jpg",))]


def test_sixteen_bit_grey_keeps_its_brightness():
    data, _ = images.stored(images.png(np.full((8, 8), 100 * 256, np.uint16)))
    assert Image.open(io.BytesIO(data)).getpixel((0, 0)) == (100, 100, 100)


@settings(derandomize=True, deadline=None)
@given(st.booleans(), st.integers(-30, 700), st.binary(max_size=4))
def test_a_damaged_image_is_decodable_or_skipped(lossless, position, patch):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    data = images.png(pixels) if lossless else images.jpeg(Image.fromarray(pixels))
    try:
        kept, _ = images.stored(data[:position] + patch + data[position:][4:])
    except Unusable:
        return
    tf.io.decode_image(kept, channels=3)
