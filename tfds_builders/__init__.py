"""TFDS builders for ordinal regression benchmarks. Importing this package registers them."""

from tfds_builders.adience.adience_dataset_builder import Adience
from tfds_builders.base import Label, OrdinalBuilder
from tfds_builders.biwi_head_pose.biwi_head_pose_dataset_builder import BiwiHeadPose
from tfds_builders.columbia_gaze.columbia_gaze_dataset_builder import ColumbiaGaze
from tfds_builders.elpv.elpv_dataset_builder import Elpv
from tfds_builders.errors import MissingData
from tfds_builders.gaze_capture.gaze_capture_dataset_builder import GazeCapture
from tfds_builders.historical_color.historical_color_dataset_builder import HistoricalColor
from tfds_builders.image_aesthetics.image_aesthetics_dataset_builder import ImageAesthetics
from tfds_builders.imdb_wiki.imdb_wiki_dataset_builder import ImdbWiki
from tfds_builders.morph2.morph2_dataset_builder import Morph2
from tfds_builders.mpii_gaze.mpii_gaze_dataset_builder import MpiiGaze
from tfds_builders.pointing04.pointing04_dataset_builder import Pointing04
from tfds_builders.pose_300w_lp.pose_300w_lp_dataset_builder import Pose300wLp
from tfds_builders.rendered_eyes.rendered_eyes_dataset_builder import RenderedEyes
from tfds_builders.utkface.utkface_dataset_builder import Utkface

__all__ = [
    "Adience",
    "BiwiHeadPose",
    "ColumbiaGaze",
    "Elpv",
    "GazeCapture",
    "HistoricalColor",
    "ImageAesthetics",
    "ImdbWiki",
    "Label",
    "MissingData",
    "Morph2",
    "MpiiGaze",
    "OrdinalBuilder",
    "Pointing04",
    "Pose300wLp",
    "RenderedEyes",
    "Utkface",
]
