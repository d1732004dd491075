"""The `gaze_capture` data set."""

import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from tfds_builders.base import Examples, Label, vector
from tfds_builders.errors import MissingData, Unusable
from tfds_builders.gaze_capture.recording import GRID, SPLITS, crop_frame, read_recording
from tfds_builders.raw import RawDataBuilder, file_name
from tfds_builders.sources import Source

_RECORDING = re.compile(r"(\d{5})(\.tar\.gz)?")


class GazeCapture(RawDataBuilder):
    """GazeCapture: where 1,471 people looked on a phone or tablet, in 1,490,959 valid frames."""

    LABELS = {
        "x": Label("centimetres", "from the camera, positive to the right"),
        "y": Label("centimetres", "from the camera, positive up"),
    }
    PROTOCOLS = {"iphone_portrait": 1, "all": 1}
    FULL_SIZE = 1_490_959
    HOMEPAGE = "http://gazecapture.csail.mit.edu/"
    CITATION = "Krafka et al., Eye Tracking for Everyone, CVPR 2016."
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Register at {HOMEPAGE}download.php. Put gazecapture.tar in manual_dir, or a folder of its
        recordings, packed (00002.tar.gz) or not (00002/)."""

    def _features(self) -> dict[str, Any]:
        return {
            **dict.fromkeys(self.LABELS, np.float32),
            "left_eye": tfds.features.Image(shape=self.IMAGE_SHAPE),
            "right_eye": tfds.features.Image(shape=self.IMAGE_SHAPE),
            "face_grid": vector(GRID * GRID),
            "device": tfds.features.Text(),
            "orientation": np.int32,
        }

    def _assign(self, table: pd.DataFrame, protocol: str, fold: int) -> np.ndarray:
        phone = table["device"].str.lower().str.startswith("iphone")
        used = (phone & (table["orientation"] == 1)) | (protocol == "all")
        return np.where(used, table["split"], "")

    def _splits(self) -> dict[str, Examples]:
        digits = "[0-9]" * 5
        source = self._source(
            ["[Gg]aze[Cc]apture"], [f"{digits}/appleFace.json", f"{digits}.tar.gz"]
        )
        # The first pass learns each recording's split, so the others open only their own.
        known: dict[str, str] = {}
        return {split: self._generate_split(source, split, known) for split in SPLITS.values()}

    def _generate_split(self, source: Source, split: str, known: dict[str, str]) -> Examples:
        for subject, path in self._recordings(source, lambda name: known.get(name, split) == split):
            known[subject] = ""
            files = Source(path, self.skip)
            try:
                recording = read_recording(files)
            except Unusable as reason:
                self.skip(str(reason))
                continue
            except MissingData:
                self.skip("damaged recording")
                continue
            if recording.split != split:
                known[subject] = recording.split
                continue
            self.skip("face or eyes not detected", recording.invalid)
            for frame, example in self._generate_examples(
                files, recording.frames, file_name, crop_frame
            ):
                name = f"{subject}/frames/{frame}"
                yield name, example | {"name": name, "subject": subject}

    def _recordings(
        self, source: Source, wanted: Callable[[str], bool]
    ) -> Iterator[tuple[str, Path]]:
        """Each wanted recording's id, and its folder or archive."""
        if source.path.is_dir():
            # In sorted order an archive follows, and so replaces, the folder of the same name.
            paths = filter(lambda p: _RECORDING.fullmatch(p.name), sorted(source.path.iterdir()))
            recordings = {path.name[:5]: path for path in paths}
            yield from ((name, path) for name, path in recordings.items() if wanted(name))
            return
        with tempfile.TemporaryDirectory() as folder:
            # A recording is read twice, since its JSON files may come after its frames.
            copy = Path(folder) / "recording.tar.gz"
            for file in source.files((".tar.gz",)):
                if (match := _RECORDING.fullmatch(file.path.name)) and wanted(match[1]):
                    with copy.open("wb") as stream:
                        stream.writelines(file.chunks())
                    yield match[1], copy
