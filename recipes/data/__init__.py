"""From files to examples. Importing this loads neither TensorFlow nor TFDS."""

from recipes.data.images import as_size, center_crop
from recipes.data.prepared import Prepared, load_labelled, prepare, split
from recipes.data.source import Source, load
from recipes.data.store import Examples
from recipes.data.table import text_cell
from recipes.data.unlabelled import Inputs, list_inputs, stream

__all__ = [
    "Examples",
    "Inputs",
    "Prepared",
    "Source",
    "as_size",
    "center_crop",
    "list_inputs",
    "load",
    "load_labelled",
    "prepare",
    "split",
    "stream",
    "text_cell",
]
