"""A finished run's own examples, and other examples in the light of what it has seen."""

import contextlib
import dataclasses
import functools
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from keras_poe import files
from keras_poe.config.experiment import DataConfig
from keras_poe.console import log
from keras_poe.data import format_1, manifest_file, prepared
from keras_poe.data.labels import read_labels
from keras_poe.data.manifest import Manifest, Schema
from keras_poe.data.run_folder import RunFolder
from keras_poe.data.seen import TEST, TRAIN, VALIDATION, Seen
from keras_poe.data.source import decode, with_hashes
from keras_poe.data.store import Examples
from keras_poe.errors import UserError
from keras_poe.text import counted, listed


def scratch() -> Path:
    return Path(tempfile.gettempdir())


def label_file_digest(config: DataConfig) -> str:
    return files.digest(Path(config.path)) if os.path.isfile(config.path) else ""


@dataclasses.dataclass
class StoredData:
    """`config` is the run's `data`, with its location changed if the data has moved."""

    folder: RunFolder
    config: DataConfig
    read_builder: prepared.ReadBuilder | None = None

    @classmethod
    def of(cls, path: str | Path, read_builder: prepared.ReadBuilder | None = None) -> "StoredData":
        folder = RunFolder(Path(path).expanduser())
        folder.require_model()
        return cls(folder, folder.load_config().data, read_builder)

    @functools.cached_property
    def manifest(self) -> Manifest:
        """Every example of the run, in its split. A builder's can be decoded after `examples`."""
        if not self._lacks_manifest:
            return manifest_file.read(self.folder / "examples.csv", self.config.root)
        with contextlib.closing(
            format_1.prepare(self.config, scratch(), self.read_builder)
        ) as data:
            if data.fingerprint != self.folder.state["data_fingerprint"]:
                raise UserError(f"The images or labels of {self.folder.path} have changed.")
            return data.examples.manifest

    def examples(self, split: str, most: int | None = None) -> Examples:
        """Decodes one split, or `most` of its examples. "calibration" is the latest one's.

        The run's own training and calibration examples are as its camera takes them.
        """
        camera = 0.0
        if split == "calibration" and (root := self.folder.state.get("calibration_root")):
            manifest = manifest_file.read(self.folder / "calibration.csv", Path(root))
        else:
            marked = self.manifest.splits[:, 0] == split.replace("calibration", "validation")
            manifest = self.manifest.subset(marked)
            manifest.rendered = self.folder.state.get("rendered", False)
            camera = 0.0 if split == "test" else self.folder.load_config().augment.camera
            if self.config.is_built and not manifest.stream:
                whole = prepared.read_source(self.config, None, self.read_builder)
                rows = [int(os.path.basename(row)) for row in manifest.inputs["image"]]
                manifest.inputs = {"image": np.array(rows)}
                manifest.stream, manifest.shapes = whole.stream, whole.shapes
        manifest = manifest.subset(
            np.sort(np.random.default_rng(0).permutation(len(manifest))[:most])
        )
        try:
            return decode(manifest, self.folder.preprocessing, scratch()).through_camera(camera)
        except UserError as error:
            causes = str(error).removesuffix("Fix or remove these images.")
            raise UserError(
                f"The run's {split} images cannot be read. {causes}If they have moved, name the "
                "label file's new place with --data, or their folder with --image_dir."
            ) from error

    def seen(self, among: Manifest) -> Seen:
        """All that the model has learnt from or been tested on: at least, all of it in `among`."""
        if not self._lacks_manifest:
            return manifest_file.read_seen(self.folder / "examples.csv")
        try:
            return Seen.of(self.manifest)
        except UserError:
            return format_1.seen_among(among, self.folder / "seen_images.npz", self.config)

    def seen_with_calibration(self, among: Manifest) -> Seen:
        parts = [self.seen(among)]
        if self.folder.state.get("calibration_root"):
            parts.append(manifest_file.read_seen(self.folder / "calibration.csv"))
        return Seen.joined(parts)

    def is_label_file(self, table: Any) -> bool:
        is_path = isinstance(table, str | os.PathLike) and self.config.path
        return (
            bool(is_path) and Path(table).expanduser().resolve() == Path(self.config.path).resolve()
        )

    @functools.cached_property
    def has_changed(self) -> bool:
        """Whether the label file is there, and is not what the run was trained on."""
        now = label_file_digest(self.config)
        if now and self._lacks_manifest:
            try:
                return not self.manifest
            except UserError:
                return True
        return bool(now) and now != self.folder.state.get("label_file")

    @property
    def _lacks_manifest(self) -> bool:
        return self.folder.has_format_1_data and not (self.folder / "examples.npz").exists()


def held_out(
    table: Any, config: DataConfig, schema: Schema, use: str, run: StoredData | None
) -> tuple[Examples, list[str]]:
    """The examples of `table` to "test" a model on, or for its "validation", and notes on them.

    Images and subjects that the `run` has learnt from are left out, before decoding if possible.
    """
    whole = read_labels(table, config, schema, use)
    manifest = whole.subset(whole.splits[:, 0] != "")
    if whole.reading:
        log.info("%s", whole.reading)
    notes = [*whole.notes, f"Using {len(manifest):,} of {counted(len(whole), 'row')}."]
    if run is None:
        notes.append("Outside its run's folder, the model cannot tell which images it has seen.")
        examples = decode(manifest, schema.preprocessing, scratch())
    else:
        examples = _unseen(manifest, schema, use, run, notes)
    examples, repeats = prepared.without_repeats(examples)
    return examples, [*notes, *repeats, *prepared.off_scale_notes(examples, schema.scales, use)]


def unseen_test(examples: Examples, run: StoredData) -> tuple[Examples, list[str]]:
    """The run's own test split, less what it has been calibrated on since."""
    if not run.folder.state.get("calibration_root"):
        return examples, []
    seen = manifest_file.read_seen(run.folder / "calibration.csv")
    used = seen.overlap(examples.manifest).any > 0
    if used.all():
        return examples, [
            "The model was calibrated on these images or subjects: coverage is no test."
        ]
    note = f"Left out {counted(int(used.sum()), 'test image')} that the calibration has seen."
    return examples.subset(~used), [note] * bool(used.any())


def refuse_leak(earlier: StoredData, data: prepared.Prepared) -> Seen:
    """Refuses to learn from a run that was trained on this one's held-out images or subjects.

    Returns what that run was trained on, which this one will know too.
    """
    manifest = data.examples.manifest
    seen = earlier.seen(manifest)
    overlap, seen = seen.overlap(manifest), seen.where(seen.exposures == TRAIN)
    for split in ("test", "validation"):
        members = manifest.splits[:, 0] == split
        same_image, leaked = members & (overlap.content == TRAIN), members & (overlap.any == TRAIN)
        # A protocol, or a lack of subjects, can share them between this run's own splits.
        leaked &= same_image | ~np.isin(
            manifest.subjects, data.train.manifest.subjects[data.train.manifest.subjects != ""]
        )
        if leaked.any():
            what = "images" if same_image.any() else "images' subjects"
            remedy = "" if same_image.any() else ", or other people other names"
            first = (same_image if same_image.any() else leaked).argmax()
            raise UserError(
                f"{earlier.folder.path} was trained on {leaked.sum():,} of this run's {split} "
                f"{what}, such as {manifest.names[first]}. Give both runs the same split{remedy}."
            )
    return seen.where(~np.isin(seen.hashes.astype("S"), manifest.hashes.astype("S")))


def _unseen(
    manifest: Manifest, schema: Schema, use: str, run: StoredData, notes: list[str]
) -> Examples:
    manifest = with_hashes(manifest)
    seen = run.seen_with_calibration(manifest) if use == "test" else run.seen(manifest)
    least = VALIDATION if use == "test" else TRAIN

    def used(part: Manifest) -> np.ndarray:
        overlap = seen.overlap(part)
        # Calibrating on the run's own whole table must not spend its test split.
        spared = (overlap.content == TEST) & (use != "test") & (overlap.content == TRAIN).any()
        return (overlap.any >= least) | spared

    left_out, examples = used(manifest), None
    if not left_out.all():
        examples = decode(manifest.subset(~left_out), schema.preprocessing, scratch())
        copies = used(examples.manifest)
        left_out[~left_out], examples = copies, examples.subset(~copies)
    if examples:
        if left_out.any():
            notes.append(
                f"Left out {left_out.sum():,} of {len(manifest):,} images, as the model has seen "
                f"them, a copy or their subject: {listed(manifest.names[left_out], 3)}."
            )
        return examples
    if use != "test":
        raise UserError(
            f"{manifest.origin}: the model was trained on all of these images or their subjects, "
            "so they cannot calibrate it. Use new ones; give other people other names."
        )
    notes.append(
        "The model was trained or calibrated on all of these images or their subjects, so the "
        "results say nothing of new ones."
    )
    return decode(manifest, schema.preprocessing, scratch())
