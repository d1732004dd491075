"""The labels of the gaze data sets, in the conventions of `keras_poe.runtime.gaze.angles`."""

from tfds_builders.base import Label

GAZE_LABELS = {
    "gaze_pitch": Label("degrees", "positive looks up"),
    "gaze_yaw": Label("degrees", "positive looks to the image's left, in a patch of a left eye"),
}
