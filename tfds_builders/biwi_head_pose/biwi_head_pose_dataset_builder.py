"""The `biwi_head_pose` data set."""

import re
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from tfds_builders import annotations, head_pose, images
from tfds_builders.base import Example, Examples
from tfds_builders.biwi_head_pose import geometry
from tfds_builders.errors import MissingData, Unusable
from tfds_builders.raw import RawDataBuilder, folder_and_name
from tfds_builders.sources import Source

_SAME_PERSON = {"15": "03", "18": "05", "21": "02", "22": "07"}
_FILE = re.compile(r"(\d\d/frame_\d+)_(rgb\.\w+|pose\.txt|pose\.bin)")
_FSANET_MARGIN, _HOPENET_K = 0.4, 0.35
# HopeNet tests on the whole square. This border is what a crop of 224 from 240 takes off again.
_HOPENET_BORDER = 240 / 224


def _frame(name: str) -> str:
    """`01/frame_00003` for that frame's image or pose, or ""."""
    match = _FILE.fullmatch(folder_and_name(PurePosixPath(name)))
    return match[1] if match else ""


class BiwiHeadPose(RawDataBuilder):
    """BIWI Kinect head pose: 15,678 video frames of 20 people, all used for testing."""

    VERSION = head_pose.POSE_VERSION
    LABELS = head_pose.POSE_LABELS
    PROTOCOLS = head_pose.POSE_PROTOCOLS
    FULL_SIZE = 15_678
    URL = "https://data.vision.ee.ethz.ch/cvl/gfanelli/kinect_head_pose_db.tgz"
    CITATION = "Fanelli et al., Random Forests for Real Time 3D Face Analysis, IJCV 2013."
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Put {URL}, the zip of Kaggle's kmader/biwi-kinect-head-pose-database, or the folder with
        the sequences 01/ to 24/, in manual_dir."""

    def _features(self) -> dict[str, Any]:
        return head_pose.pose_features() | {f"in_{name}": np.bool_ for name in self.PROTOCOLS}

    def _assign(self, table: pd.DataFrame, protocol: str, fold: int) -> np.ndarray:
        return np.where(table[f"in_{protocol}"].astype(bool), "test", "")

    def _splits(self) -> dict[str, Examples]:
        source = self._source(
            ["kinect_head_pose_db", "biwi-kinect*", "biwi_head_pose"],
            ["[0-2][0-9]/frame_*_rgb.*"],
            self.URL,
        )
        crops, faces = self._read_boxes("biwi_ann.txt"), self._read_boxes("biwi_faces.csv")
        # Guo et al. (2021) test every network on MTCNN's faces, which FSA-Net's crops surround.
        faces = faces or {k: head_pose.face_in(crop, _FSANET_MARGIN) for k, crop in crops.items()}
        for protocol, boxes in (("fsanet", crops), ("hopenet", faces)):
            if not boxes:
                self.note(
                    f"No biwi_ann.txt was given, so protocol {protocol} takes every frame and "
                    "crops around the head's projected centre. This is not the published protocol."
                )
        names, poses, cameras = self._read_annotations(source)
        rows = {}
        for frame, name in names.items():
            sequence = frame[:2]
            with self._skipping():
                if frame not in poses:
                    raise Unusable("image without annotation")
                if frame in faces:
                    face = faces[frame]
                elif sequence in cameras:
                    face = geometry.projected_face(poses[frame].center, cameras[sequence])
                else:
                    raise self._missing(f"{source.path} has no readable {sequence}/rgb.cal")
                rows[name] = {
                    **head_pose.pose_labels(poses[frame].angles),
                    "subject": _SAME_PERSON.get(sequence, sequence),
                    "face_box": face,
                    "fsanet_box": crops.get(frame),
                    "in_fsanet": not crops or frame in crops,
                    "in_hopenet": not faces or frame in faces,
                }
        self.skip("listed image not found", len({*poses, *crops, *faces} - names.keys()))
        return {"test": self._generate_examples(source, rows, folder_and_name, self._example)}

    def _read_boxes(self, name: str) -> dict[str, np.ndarray]:
        path = self._optional(name)
        if path is None:
            return {}
        boxes = {_frame(key): box for key, box in annotations.read_coordinates(path, 4).items()}
        if not boxes or "" in boxes:
            raise MissingData(
                f"{path} must name a frame on each row, as in 01/frame_00003_rgb.png. "
                "Fix or remove the file."
            )
        return boxes

    def _read_annotations(
        self, source: Source
    ) -> tuple[dict[str, str], dict[str, geometry.Pose], dict[str, geometry.Camera]]:
        """Each frame's image name and pose, and each sequence's camera."""
        names, cameras, text_poses, binary_poses = {}, {}, {}, {}
        for file in source.files(("_rgb.png", "_rgb.jpg", "_pose.txt", "_pose.bin", "rgb.cal")):
            frame = _frame(str(file.path))
            with self._skipping():
                if file.path.name == "rgb.cal":
                    cameras[file.path.parent.name] = geometry.read_camera(file.text())
                elif not frame:
                    raise Unusable("unrecognised file name")
                elif file.path.suffix == ".txt":
                    text_poses[frame] = geometry.read_pose_text(file.text())
                elif file.path.suffix == ".bin":
                    binary_poses[frame] = geometry.read_pose_binary(file.read())
                else:
                    names[frame] = folder_and_name(file.path)
        return names, binary_poses | text_poses, cameras

    def _example(self, data: bytes, row: Example) -> Example:
        image, size = images.stored(data)
        face, crop = row["face_box"], row["fsanet_box"]
        if crop is None:
            crop = head_pose.fsanet_box(face, _FSANET_MARGIN, size)
        else:  # The list's far corner is inclusive.
            crop = head_pose.checked_box(crop + np.array([0, 0, 1, 1]))
        box = head_pose.hopenet_box(face, _HOPENET_K, top=_HOPENET_K)
        return row | {
            "image": image,
            "face_box": head_pose.checked_box(face),
            "fsanet_box": crop,
            "hopenet_box": box,
            "hopenet_square": head_pose.square_in(box, enlarged=_HOPENET_BORDER),
        }
