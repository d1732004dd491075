"""The `pose_300w_lp` data set."""

import re
from typing import Any

import numpy as np

from tfds_builders import annotations, head_pose, images, splits
from tfds_builders.base import Example, Examples
from tfds_builders.errors import Unusable
from tfds_builders.raw import RawDataBuilder, folder_and_name

_STEM = re.compile(r"(?:AFW|HELEN|IBUG|LFPW)(?P<flip>_Flip)?/(?P<photo>.+)_\d+")


def read_annotation(data: bytes) -> Example:
    """Reads a sample's angles, and the bounds of all its landmarks and of those in the image."""
    pose, landmarks = map(np.asarray, annotations.read_mat(data, "Pose_Para", "pt2d"))
    if pose.shape != (7,) or landmarks.ndim != 2 or len(landmarks) != 2:
        raise Unusable("unreadable .mat file")
    visible = landmarks[:, (landmarks > 0).all(axis=0)]
    if not visible.size:
        raise Unusable("impossible box")
    pitch, yaw, roll = np.degrees(pose[:3])
    return {
        **head_pose.pose_labels(np.array([yaw, pitch, roll])),
        "face_box": np.concatenate([landmarks.min(axis=1), landmarks.max(axis=1)]),
        "visible_box": np.concatenate([visible.min(axis=1), visible.max(axis=1)]),
    }


class Pose300wLp(RawDataBuilder):
    """300W-LP: 122,450 faces turned synthetically to large poses, with the mirrored half."""

    name = "pose_300w_lp"
    VERSION = head_pose.POSE_VERSION
    LABELS = head_pose.POSE_LABELS
    PROTOCOLS = head_pose.POSE_PROTOCOLS
    HOMEPAGE = "http://www.cbsr.ia.ac.cn/users/xiangyuzhu/projects/3DDFA/main.htm"
    URL = "https://drive.google.com/uc?export=download&id=0B7OEHD3T4eCkVGs0TkhUWFN6N1k"
    CITATION = "Zhu, Lei, Liu, Shi and Li, Face Alignment Across Large Poses, CVPR 2016."
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Put 300W-LP.zip, from {HOMEPAGE}, or its folder 300W_LP/, in manual_dir."""

    def _features(self) -> dict[str, Any]:
        return {**head_pose.pose_features(), "flipped": np.bool_}

    def _splits(self) -> dict[str, Examples]:
        markers = [f"{part}/{part}_*.jpg" for part in ("AFW", "HELEN", "IBUG", "LFPW")]
        source = self._source(["300W[-_]LP"], markers, self.URL)
        rows, annotated, pictured = {}, set(), set()
        for file in source.files((".mat", ".jpg")):
            stem = folder_and_name(file.path.with_suffix(""))
            match = _STEM.fullmatch(stem)  # Which landmarks/ and Code/ do not.
            if match and file.path.suffix.lower() == ".jpg":
                pictured.add(stem)
            elif match:
                annotated.add(stem)
                with self._skipping():
                    rows[f"{stem}.jpg"] = {
                        **read_annotation(file.read()),
                        "subject": match["photo"],
                        "flipped": bool(match["flip"]),
                        "k": 0.2 + 0.2 * splits.uniform([stem], "hopenet")[0],
                        "place": splits.uniform([stem], "hopenet_square")[0],
                    }
        self.skip("image without annotation", len(pictured - annotated))
        if len(annotated) != 122_450:
            self.note(f"Found {len(annotated):,} samples, where a complete copy has 122,450.")
        return {"train": self._generate_examples(source, rows, folder_and_name, self._example)}

    def _example(self, data: bytes, row: Example) -> Example:
        example = dict(row)
        example["image"], size = images.stored(data)
        k, visible = example.pop("k"), example.pop("visible_box")
        place, box = example.pop("place"), head_pose.hopenet_box(row["face_box"], k, top=2 * k)
        return example | {
            "face_box": head_pose.checked_box(row["face_box"]),
            "fsanet_box": head_pose.fsanet_box(visible, 0.6, size),
            "hopenet_box": box,
            "hopenet_square": head_pose.square_in(box, place),
        }
