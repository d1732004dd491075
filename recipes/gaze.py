"""Writes where the person looks in each image, or each frame of a video or a camera.

A frame with no answer has its `reason`. Stop a camera with Ctrl-C, or set --frames.

usage: keras-poe gaze --model_dir=DIR_OR_TFLITE --face_models=DIR --output=gaze.csv
           --data=IMAGE_FOLDER_CSV_OR_VIDEO | --camera=0 [--annotated=FOLDER_OR_MP4]
"""

import collections
import contextlib
import itertools
import os
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from keras_poe import console, files
from keras_poe.data.locate import is_image
from keras_poe.data.manifest_file import write_csv
from keras_poe.errors import UserError
from keras_poe.runtime import video
from keras_poe.runtime.gaze import Camera, Gaze, GazeTracker
from keras_poe.runtime.gaze.drawing import annotated
from keras_poe.runtime.gaze.results import SCREEN, TARGETS
from keras_poe.runtime.images import BadImage
from keras_poe.text import counted
from recipes import cli
from recipes.pictures import Pictures

Row = dict[str, Any]
_TABLES = (".csv", ".tsv", ".txt", ".xlsx")
_FIELDS = ("", "_std", "_lower", "_upper")
_MARK = "keras-poe gaze"  # In an annotated picture, so that only such a one is overwritten.


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model_dir", None, "A gaze run, or its .tflite.", values, required=True)
    flags.DEFINE_string("data", None, "An image, a folder, a list of images, or a video.", values)
    flags.DEFINE_integer("camera", None, "Or a camera's number.", 0, flag_values=values)
    flags.DEFINE_integer("frames", None, "The most frames to read.", 1, flag_values=values)
    flags.DEFINE_string("output", None, "The CSV file to write.", values, required=True)
    flags.DEFINE_string(
        "annotated", None, "Where the annotated copy goes; by default, beside --output.", values
    )
    flags.DEFINE_bool("annotate", True, "--noannotate writes no annotated copy.", values)
    flags.DEFINE_string("face_models", None, "The folder that `keras-poe fetch` filled.", values)
    flags.DEFINE_list("intrinsics", None, "The camera's fx,fy,cx,cy in pixels.", values)
    flags.DEFINE_string("personalize", None, "A list of this person's labelled pictures.", values)
    flags.DEFINE_bool("smooth", True, "--nosmooth takes each frame as it is.", values)
    flags.DEFINE_bool("scaled_labels", False, "The model learnt MPIIGaze's labels.", values)


def run(values: flags.FlagValues) -> None:
    if (values.data is None) == (values.camera is None):
        raise UserError("Give either --data or --camera.")
    source = values.camera if values.data is None else Path(values.data).expanduser()
    if isinstance(source, Path) and not source.exists():
        raise UserError(f"{source} does not exist.")
    output = Path(values.output).expanduser()
    files.check_replaceable(output, "a file of gazes", _is_gazes)
    tracker = GazeTracker(
        values.model_dir,
        values.face_models,
        _camera(values.intrinsics),
        smooth=values.smooth,
        scaled_labels=values.scaled_labels,
    )
    names = [*TARGETS]
    if values.personalize:
        names += SCREEN * _personalize(tracker, Pictures(Path(values.personalize).expanduser()))
    stills = isinstance(source, Path) and (
        source.is_dir() or source.suffix.lower() in _TABLES or is_image(str(source))
    )
    copy = None
    if values.annotated and values.annotate:
        copy = Path(values.annotated).expanduser()
    elif values.annotate and not files.is_stream(output):
        copy = output.with_name(f"{output.stem}_annotated{'' if stills else '.mp4'}")
    if stills:
        rows = list(_of_pictures(tracker, Pictures(source, copy), copy, names, values.frames))
    else:
        rows = _of_video(tracker, source, copy, names, values.frames, output.exists())
    write_csv(output, {key: [row[key] for row in rows] for key in rows[0]})
    _report(rows, output, copy)


def _camera(numbers: list[str] | None) -> Camera | None:
    try:
        return Camera(*map(float, numbers)) if numbers else None
    except (TypeError, ValueError) as error:
        raise UserError(
            "--intrinsics must be fx,fy,cx,cy in pixels, with focal lengths above 0. "
            f"Received: {','.join(numbers or ())}"
        ) from error


def _personalize(tracker: GazeTracker, samples: Pictures) -> bool:
    """Says whether the samples are points on a screen."""
    on_screen = all(map(samples.table.has, SCREEN))
    if not (on_screen or all(map(samples.table.has, TARGETS))):
        raise UserError(
            f"{samples.table.origin} needs the columns {' and '.join(TARGETS)}, "
            f"or {' and '.join(SCREEN)}."
        )
    labels = samples.numbers(SCREEN if on_screen else TARGETS, required=True)
    seen = []
    for index in range(len(samples)):
        try:
            seen.append(samples.gaze(index, tracker)[1])
        except BadImage as error:
            raise UserError(f"{samples.place(index)} {error.cause}.") from error
        if not seen[-1]:
            console.log.warning("%s is left out: %s.", samples.place(index), seen[-1].reason)
    try:
        tracker.personalize(seen, **{"points" if on_screen else "angles": labels})
    except UserError as error:
        raise UserError(f"{samples.table.origin}: {error}") from error
    return on_screen


def _of_pictures(
    tracker: GazeTracker,
    pictures: Pictures,
    folder: Path | None,
    names: list[str],
    most: int | None,
) -> Iterator[Row]:
    indices, mark = range(len(pictures))[:most], PngInfo()
    mark.add_text("Software", _MARK)
    paths = [folder / name for name in pictures.copy_names()[:most]] if folder else []
    for path in paths:
        files.check_replaceable(path, "an annotated picture", _is_annotated)
    for index in console.progress(indices, "Finding gaze", len(indices), unit="image"):
        named = {"image": pictures.names[index]}
        try:
            frame, gaze = pictures.gaze(index, tracker)
        except BadImage as error:
            cause = f"{pictures.place(index)} {error.cause}"
            yield named | _row(Gaze(), names) | {"reason": "unreadable", "error": cause}
            continue
        if paths:
            with files.replacing(paths[index]) as staged:
                annotated(frame, gaze).save(staged, "PNG", pnginfo=mark, compress_level=1)
        yield named | _row(gaze, names) | {"error": None}


def _of_video(
    tracker: GazeTracker,
    source: Path | int,
    copy: Path | None,
    names: list[str],
    most: int | None,
    again: bool,
) -> list[Row]:
    """With `again`, the CSV file is an earlier output, and so its video may be replaced too."""
    if copy and copy.suffix.lower() not in video.CODECS:
        raise UserError(f"--annotated must end in {' or '.join(video.CODECS)}. Received: {copy}")
    if copy:
        is_input = isinstance(source, Path) and copy.exists() and copy.samefile(source)
        files.check_replaceable(copy, "an annotated video", lambda _: again and not is_input)
    rows = []
    with contextlib.ExitStack() as stack:
        frames, add = stack.enter_context(contextlib.closing(video.Video(source))), None
        if copy:
            staged = stack.enter_context(files.replacing(copy))
            add = stack.enter_context(video.writing(staged, frames.rate))
        stopped = threading.Event()
        if isinstance(source, int):  # Ctrl-C is how a recording ends, so it loses nothing.
            before = signal.signal(signal.SIGINT, lambda *_: stopped.set())
            stack.callback(signal.signal, signal.SIGINT, before)
        for index, (seconds, frame) in enumerate(itertools.islice(frames, most)):
            gaze = tracker.track(frame, seconds)
            rows.append({"frame": index, "seconds": round(seconds, 4)} | _row(gaze, names))
            if add:
                add(np.asarray(annotated(frame, gaze)))
            if stopped.is_set():
                break
    return rows


def _row(gaze: Gaze, names: list[str]) -> Row:
    row: Row = {}
    for index, name in enumerate(names):
        found = gaze.angles if name in TARGETS else gaze.point
        values = found.at(index % 2) if found else [None] * len(_FIELDS)
        row |= {name + field: x for field, x in zip(_FIELDS, values, strict=True)}
    row["head_pitch"], row["head_yaw"] = gaze.head.angles if gaze.head else (None, None)
    origin = [None] * 3 if gaze.origin is None else gaze.origin
    row |= {f"origin_{axis}": x for axis, x in zip("xyz", origin, strict=True)}
    row = {key: x if x is None else float(f"{x:.5g}") for key, x in row.items()}
    eyes = " ".join(eye.view.side for eye in gaze.eyes if gaze and not eye.reason)
    return row | {"eyes": eyes, "reason": gaze.reason}


def _report(rows: list[Row], output: Path, copy: Path | None) -> None:
    reasons = collections.Counter(row["reason"] for row in rows if row["reason"])
    text = f"Wrote {counted(len(rows), 'row')} to {output}"
    text += f", and the annotated copy to {copy}." if copy else "."
    if reasons:
        causes = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())
        text += f" No answer: {causes}."
    (console.log.info if files.is_stream(output) else console.say)(text)
    if failures := [f"\n  {row['error']}" for row in rows if row.get("error")]:
        raise UserError(
            f"{counted(len(failures), 'image')} cannot be read:{''.join(failures[:10])}"
        )


def _is_gazes(path: Path) -> bool:
    with path.open("rb") as file:
        return b",origin_z,eyes,reason" in file.readline(10_000)


def _is_annotated(path: os.PathLike[str]) -> bool:
    with Image.open(path) as image:
        return image.info.get("Software") == _MARK


if __name__ == "__main__":
    cli.run_module("gaze")
