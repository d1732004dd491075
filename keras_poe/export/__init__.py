"""SavedModel and TFLite files that hold a whole model, and are checked before they are kept."""

from keras_poe.errors import ExportError
from keras_poe.export.formats import saved_model, tflite
from keras_poe.export.report import ExportReport
from keras_poe.runtime.runner import TFLiteRunner, load_tflite

__all__ = ["ExportError", "ExportReport", "TFLiteRunner", "load_tflite", "saved_model", "tflite"]
