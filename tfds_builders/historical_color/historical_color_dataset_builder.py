"""The `historical_color` data set."""

from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from tfds_builders import images, splits
from tfds_builders.base import Examples, Label
from tfds_builders.raw import RawDataBuilder, whole_image

DECADES = ["1930s", "1940s", "1950s", "1960s", "1970s"]


class HistoricalColor(RawDataBuilder):
    """Historical Color Images: 265 colour photographs from each of five decades."""

    LABELS = {"decade": Label("class", "the 1930s to the 1970s, earliest first")}
    PROTOCOLS = {"random": 10}
    FULL_SIZE = 1325
    HOMEPAGE = "http://graphics.cs.cmu.edu/projects/historicalColor/"
    URL = f"{HOMEPAGE}HistoricalColor-ECCV2012-DecadeDatabase.tar"
    CITATION = "Palermo, Hays and Efros, Dating Historical Color Images, ECCV 2012."
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Put {URL}, or its folder decade_database/, in manual_dir."""

    def _features(self) -> dict[str, Any]:
        return {"decade": tfds.features.ClassLabel(names=DECADES)}

    def _assign(self, table: pd.DataFrame, protocol: str, fold: int) -> np.ndarray:
        positions = splits.quantiles(table["name"], f"hci/{fold}", table["decade"])
        return splits.cut(positions, test=50 / 265, validation=5 / 265)

    def _splits(self) -> dict[str, Examples]:
        markers = ["1930s/*.jpg", "data/imgs/decade_database"]
        source = self._source(["HistoricalColor*"], markers, self.URL)
        paths = [file.path for file in source.files(images.SUFFIXES)]
        # Where the archive's own folder is there, any other decade folder is not the benchmark.
        paths = [path for path in paths if "decade_database" in path.parts] or paths
        names = {path: f"{path.parent.name}/{path.name}" for path in paths}
        rows = {
            names[path]: {"subject": path.stem, "decade": path.parent.name}
            for path in paths
            if path.parent.name in DECADES
        }
        self.skip("not in a decade's folder", sum(p.parent.name not in DECADES for p in paths))
        examples = self._generate_examples(source, rows, lambda p: names.get(p, ""), whole_image)
        return {"train": examples}
