"""From a camera's frame to gaze."""

from keras_poe.runtime.gaze.camera import Camera
from keras_poe.runtime.gaze.results import Eye, Gaze, Reason
from keras_poe.runtime.gaze.tracker import GazeTracker

__all__ = ["Camera", "Eye", "Gaze", "GazeTracker", "Reason"]
