"""The `elpv` data set."""

import importlib.resources
from pathlib import Path
from typing import Any

import pandas as pd
import tensorflow_datasets as tfds

from tfds_builders import splits
from tfds_builders.base import Examples, Label, OrdinalBuilder
from tfds_builders.errors import MissingData

GRADES = ["functional", "possibly_defective", "probably_defective", "defective"]


class Elpv(OrdinalBuilder):
    """Electroluminescence photographs of 2,624 solar cells, in four defect grades."""

    LABELS = {"grade": Label("class", "defect probability 0, 1/3, 2/3 and 1, in that order")}
    PROTOCOLS = {"fixed": 1}
    IMAGE_SHAPE = (300, 300, 3)
    HOMEPAGE = "https://github.com/zae-bayern/elpv-dataset"
    CITATION = (
        "Buerhop-Lutz et al., A Benchmark for Visual Identification of Defective Solar Cells in "
        "Electroluminescence Imagery, EU PVSEC 2018. Deitsch et al., Solar Energy 185, 2019. "
        "Deitsch et al., Machine Vision and Applications 32(4), 2021. CC BY-NC-SA 4.0."
    )

    def _features(self) -> dict[str, Any]:
        return {"grade": tfds.features.ClassLabel(names=GRADES), "cell_type": tfds.features.Text()}

    def _splits(self) -> dict[str, Examples]:
        try:
            folder = Path(str(importlib.resources.files("elpv_dataset"))) / "data"
        except ModuleNotFoundError as error:
            raise MissingData(
                "elpv reads its photographs from the optional package `elpv-dataset` "
                "(CC BY-NC-SA 4.0), which is not installed. Run: pip install elpv-dataset"
            ) from error
        cells = pd.read_csv(folder / "labels.csv", sep=r"\s+", names=["path", "defect", "type"])
        cells["grade"] = (3 * cells["defect"]).round().astype(int)
        strata = cells["type"] + cells["grade"].astype(str)
        split = splits.cut(splits.quantiles(cells["path"], "elpv", strata), 0.2, 0.1)
        self.note("The cells' modules are not published, so one module's cells cross splits.")
        return {
            name: self._generate_examples(folder, cells[split == name])
            for name in ("train", "validation", "test")
        }

    def _generate_examples(self, folder: Path, cells: pd.DataFrame) -> Examples:
        for cell in cells.itertuples():
            path = folder / cell.path
            example = {
                "image": path.read_bytes(),
                "name": path.name,
                "subject": path.stem,
                "grade": cell.grade,
                "cell_type": cell.type,
            }
            yield path.name, example
