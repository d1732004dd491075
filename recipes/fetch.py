"""Fetches MediaPipe's face models, for `gaze` and `data.crop=face`, and checks their hashes.

They are taken out of their makers' wheel, which pip downloads and does not install.

usage: keras-poe fetch --face_models=DIR [--wheel=FILE]
"""

import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from keras_poe import console, files
from keras_poe.errors import UserError
from keras_poe.runtime.faces import model_files
from recipes import cli

# Every platform's wheel has the same models, and some platforms have none.
_ANY_PLATFORM = ("--only-binary=:all:", "--platform=manylinux_2_28_x86_64", "--python-version=3.11")


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("face_models", None, "The folder to put them in.", values, required=True)
    flags.DEFINE_string("wheel", None, f"A wheel of {model_files.REQUIREMENT}, if offline.", values)


def run(values: flags.FlagValues) -> None:
    folder = Path(values.face_models).expanduser()
    fetch(folder, model_files.FILES, Path(values.wheel).expanduser() if values.wheel else None)
    console.say(f"The face models are in {folder}. They are MediaPipe's, under Apache 2.0.")


def fetch(folder: Path, wanted: Sequence[model_files.ModelFile], wheel: Path | None = None) -> None:
    """Writes the files that `folder` lacks, once all of them have passed their checks."""
    if not (missing := [file for file in wanted if not _has(folder, file)]):
        return
    with tempfile.TemporaryDirectory() as scratch:
        wheel = wheel or _download(Path(scratch))
        try:
            with zipfile.ZipFile(wheel) as archive:
                found = [x.checked(archive.read(x.member), f"{wheel}: {x.member}") for x in missing]
        except (OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(
                f"{wheel} cannot be read as a wheel of {model_files.REQUIREMENT}: {error}"
            ) from error
    for file, content in zip(missing, found, strict=True):
        with files.replacing(folder / file.name) as staged:
            staged.write_bytes(content)


def _has(folder: Path, file: model_files.ModelFile) -> bool:
    try:
        return bool(model_files.read(file, folder))
    except UserError:
        return False


def _download(folder: Path) -> Path:
    command = [sys.executable, "-m", "pip", "download", "--no-deps", *_ANY_PLATFORM]
    done = subprocess.run(
        [*command, f"--dest={folder}", model_files.REQUIREMENT], capture_output=True, text=True
    )
    if done.returncode or not (wheels := list(folder.glob("*.whl"))):
        cause = done.stderr.strip().rpartition("\n")[2]
        raise UserError(
            f"pip could not download {model_files.REQUIREMENT} ({cause}). Get that wheel on "
            "another machine, and pass it as --wheel."
        )
    return wheels[0]


if __name__ == "__main__":
    cli.run_module("fetch")
