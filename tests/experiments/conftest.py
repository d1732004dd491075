from tests.builders.conftest import no_downloads
from tests.recipes.conftest import _undo_console, labels

__all__ = ["_undo_console", "labels", "no_downloads"]
