"""Draws a plain face with rendered eyes that look at known targets, for `keras-poe gaze`.

It writes the pictures, and `frames.csv` with their landmarks and their true gaze.

usage: python examples/sample_face.py FOLDER
"""

import argparse
import csv
import dataclasses
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from keras_poe import console
from keras_poe.runtime.faces.sampling import warped
from keras_poe.runtime.gaze import Camera
from keras_poe.runtime.gaze.angles import to_angles, to_direction
from keras_poe.runtime.gaze.head import MEAN_FACE, fit_head
from keras_poe.runtime.gaze.patches import HEIGHT, WIDTH, eye_views

SIZE = (960, 720)
CAMERA = Camera.usual(*SIZE)
LANDMARKS = CAMERA.project(MEAN_FACE + np.array([0, -20, 380]))
GAZES = [(0, 0), (0, 15), (0, -15), (10, 0), (-10, 0)]


def draw(gaze: tuple[float, float]) -> Image.Image:
    """Each eye is rendered as its patch, and then projected back into the frame."""
    from tfds_builders.rendered_eyes import render, scene  # It loads TensorFlow.

    rng, head = np.random.default_rng(1), fit_head(LANDMARKS, CAMERA)
    assert head is not None
    person = dataclasses.replace(scene.draw_subject(rng), rim=None, kappa=np.zeros(2))
    shots, skin = scene.draw_shots(rng, 1), round(255 * person.skin)
    picture = Image.new("L", SIZE, 40)
    pen, (x, y) = ImageDraw.Draw(picture), LANDMARKS.mean(axis=0)
    pen.ellipse((x - 150, y - 220, x + 150, y + 190), fill=skin)
    pen.line(LANDMARKS[4:].ravel().tolist(), fill=skin // 2, width=6)
    for view in eye_views(head, CAMERA):
        angles = to_angles(view.axes @ to_direction(np.array(gaze, float)))
        shot = dataclasses.replace(shots, gaze=angles[None], head_pose=view.head_pose[None])
        patch = Image.fromarray(render.render(person, shot, rng)[0])
        whole = Image.new("L", (WIDTH, HEIGHT), 255)
        eye, mask = (
            Image.fromarray(warped(part, np.linalg.inv(view.to_frame), SIZE, "L"))
            for part in (patch, whole)
        )
        picture.paste(eye, mask=mask)
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    console.start()
    console.load_tensorflow()
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "frames.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        points = [f"{axis}_{index}" for index in range(len(LANDMARKS)) for axis in "xy"]
        writer.writerow(["image", "gaze_pitch", "gaze_yaw", *points])
        for gaze in GAZES:
            name = "pitch{:+}_yaw{:+}.png".format(*gaze)
            draw(gaze).save(folder / name)
            writer.writerow([name, *gaze, *LANDMARKS.ravel().round(2)])


if __name__ == "__main__":
    main()
