"""What an export says when it succeeds."""

import dataclasses
from pathlib import Path

from keras_poe.calibration import Calibration


@dataclasses.dataclass(frozen=True)
class ExportReport:
    """A checked export.

    Attributes:
        path: The file or folder.
        size_bytes: Its size.
        latency_ms: The median time for one example. TFLite's is on one thread.
        difference: The largest difference from Keras in a prediction, deviation or bound, as a
            share of its scale's range.
        mean_difference: How far the predicted distributions lie from Keras's on average, as a
            share of the range, for the worst target.
        edge_cases: The examples that rounding put on the other side of an edge between two
            levels. `difference` leaves out those outputs.
        num_examples: The number of examples that were compared.
        precision: `"float32"`, `"float16"` or `"int8"`.
        calibration: Each target's calibration in the file.
    """

    path: Path
    size_bytes: int
    latency_ms: float
    difference: float
    mean_difference: float
    edge_cases: int
    num_examples: int
    precision: str
    calibration: dict[str, Calibration]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        size = self.size_bytes
        shown = f"{size / 1e3:.0f} KB" if size < 1e6 else f"{size / 1e6:.1f} MB"
        edges = f" ({self.edge_cases} on an edge between levels)" if self.edge_cases else ""
        return (
            f"{self.path}: {self.precision}, {shown}, {self.latency_ms:.3g} ms an example; differs "
            f"from Keras by at most {self.difference:.2g} of the range, "
            f"{self.mean_difference:.2g} on average, on {self.num_examples} examples{edges}"
        )
