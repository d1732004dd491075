"""The largest face in a picture, and its 468 landmarks."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keras_poe.runtime.faces import model_files
from keras_poe.runtime.faces.sampling import Frame, picked, size_of, warped
from keras_poe.runtime.quiet import quiet

OUTER_EYE_CORNERS = [33, 263]
_MESH_MARGIN = 1.5  # The mesh model takes an upright face, in a square this much larger.
_MIN_WINDOW = 96  # In pixels. A smaller one could only hold faces too small to use.
# The detector's anchors: two in each cell of a 16x16 grid, then six in each of an 8x8 one.
_ANCHORS = np.concatenate(
    [
        np.repeat((np.indices((n, n))[::-1].reshape(2, -1).T + 0.5) * 128 / n - 0.5, each, axis=0)
        for n, each in ((16, 2), (8, 6))
    ]
)


class Square(NamedTuple):
    """A square of a picture: its centre and side in pixels, and its clockwise turn in radians."""

    x: float
    y: float
    side: float
    turn: float = 0.0

    def to_frame(self, pixels: int) -> np.ndarray:
        """The map to the picture from a copy of the square that is `pixels` wide."""
        cos, sin = (f(self.turn) * self.side / pixels for f in (math.cos, math.sin))
        middle = (pixels - 1) / 2
        x, y = self.x - middle * (cos - sin), self.y - middle * (sin + cos)
        return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


class _Network:
    """A model of square RGB pictures, whose pixels run from `black` to 1."""

    def __init__(self, content: bytes, black: float) -> None:
        from ai_edge_litert.interpreter import Interpreter  # Keras users need not load it.

        with quiet():
            self._interpreter = Interpreter(model_content=content, num_threads=1)
            self._interpreter.allocate_tensors()
        (given,) = self._interpreter.get_input_details()
        self._input, self.size = self._interpreter.tensor(given["index"]), int(given["shape"][1])
        self._outputs = [x["index"] for x in self._interpreter.get_output_details()]
        self._black = black

    def __call__(
        self, frame: Frame, square: Square, quick: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its coordinates, its logits, and the map from those coordinates to the frame's."""
        to_frame = square.to_frame(self.size)
        if quick and square.side > 1.3 * self.size:  # Then rounding moves a pixel little.
            pixels = picked(frame, to_frame, self.size)
        else:
            pixels = warped(frame, to_frame, (self.size, self.size))
        np.multiply(pixels, np.float32((1 - self._black) / 255), out=self._input()[0])
        if self._black:
            self._input()[0] += self._black
        self._interpreter.invoke()
        coordinates, logits = map(self._interpreter.get_tensor, self._outputs)
        return coordinates, logits.ravel(), to_frame[:2]


class FaceFinder:
    """MediaPipe's face detector and face mesh. One thread may use it at a time.

    Args:
        folder: Where `keras-poe fetch` put their files; by default, `$KERAS_POE_FACE_MODELS`.
    """

    def __init__(self, folder: model_files.Folder = None) -> None:
        self._detector = _Network(model_files.read(model_files.DETECTOR, folder), -1.0)
        self._mesh = _Network(model_files.read(model_files.MESH, folder), 0.0)

    def face(self, frame: Frame, halvings: int = 2) -> Square | None:
        """The box of the largest face, from about its brows to its chin.

        The detector sees faces of a sixth of its window or more. So while it finds none, it gets
        windows of half the size, up to `halvings` times.
        """
        for level in range(halvings + 1):
            seen = [x for window in _windows(frame, level) for x in self._detect(frame, window)]
            for face in sorted(seen, key=lambda face: -face.side):
                # A second look, from a fixed distance, makes the box the same in any scene.
                for near in self._detect(frame, face._replace(side=2.2 * face.side)):
                    same = math.dist(near[:2], face[:2]) < face.side / 2
                    if same and (not level or self._follow(frame, _around_box(near)) is not None):
                        return near
        return None

    def landmarks(
        self, frame: Frame, earlier: np.ndarray | None = None, halvings: int = 1
    ) -> np.ndarray | None:
        """Shape `(468, 3)`: x and y in pixels, and on the same scale, depth. `None` for no face.

        With the `earlier` frame's landmarks, the detector runs only if that face is lost.
        """
        square = None if earlier is None else _around_mesh(earlier)
        if square is None or (found := self._follow(frame, square, True)) is None:
            if (face := self.face(frame, halvings)) is None:
                return None
            found = self._follow(frame, _around_box(face))
            return None if found is None else self._follow(frame, _around_mesh(found))
        now = _around_mesh(found)
        # The mesh is drawn towards the middle of its square, so a jump takes a second look.
        jump = math.dist(now[:3], square[:3]) / square.side + abs(now.turn - square.turn) / 3
        return self._follow(frame, now, True) if jump > 0.06 else found

    def _follow(self, frame: Frame, square: Square, quick: bool = False) -> np.ndarray | None:
        coordinates, (logit,), to_frame = self._mesh(frame, square, quick)
        if not logit > 0:
            return None
        points = coordinates.reshape(-1, 3).astype("float64")
        points[:, :2] = (points[:, :2] - 0.5) @ to_frame[:, :2].T + to_frame[:, 2]
        points[:, 2] *= square.side / self._mesh.size
        return points

    def _detect(self, frame: Frame, window: Square) -> Iterator[Square]:
        """The faces in a window, the likeliest first. Each is the mean of its anchors' boxes."""
        coordinates, logits, to_frame = self._detector(frame, window)
        found, chances = coordinates[0, logits > 0], 1 / (1 + np.exp(-logits[logits > 0]))
        centres, sides = found[:, :2] + _ANCHORS[logits > 0], found[:, 2:4].mean(axis=1)
        while (chances := np.where(sides > 0, chances, 0)).any():
            best = chances.argmax()
            near = np.hypot(*(centres - centres[best]).T) < sides[best] / 2
            weights = chances * near / (chances @ near)
            across, down = weights @ (found[:, 6:8] - found[:, 4:6])  # From eye to eye.
            x, y = to_frame @ [*(weights @ centres), 1]
            side = float(weights @ sides) * window.side / self._detector.size
            yield Square(x, y, side, window.turn + math.atan2(down, across))
            chances = chances * ~near


def _windows(frame: Frame, level: int) -> list[Square]:
    """Squares that cover the frame and overlap by half: at level 0, one."""
    side = max(size_of(frame)) / 2**level
    if level and side < _MIN_WINDOW:
        return []
    xs, ys = (
        np.linspace(side / 2, length - side / 2, math.ceil(2 * length / side) - 1)
        if length > side
        else [length / 2]
        for length in size_of(frame)
    )
    return [Square(x - 0.5, y - 0.5, side) for y in ys for x in xs]


def _around_box(face: Square) -> Square:
    return face._replace(side=_MESH_MARGIN * face.side)


def _around_mesh(points: np.ndarray) -> Square:
    (x0, y0), (x1, y1) = points[OUTER_EYE_CORNERS, :2].tolist()
    turn = math.atan2(y1 - y0, x1 - x0)
    axes = np.array([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
    upright = axes @ points[:, :2].T
    low, high = upright.min(axis=1), upright.max(axis=1)
    x, y = ((low + high) / 2 @ axes).tolist()
    return Square(x, y, _MESH_MARGIN * float((high - low).max()), turn)
