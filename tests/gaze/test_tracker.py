"""From landmarks and a frame to gaze."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_poe.errors import UserError
from keras_poe.runtime.gaze import Camera, GazeTracker, head
from keras_poe.runtime.gaze.angles import to_angles, to_direction
from keras_poe.runtime.gaze.following import Follower
from keras_poe.runtime.gaze.smoothing import Smoother
from keras_poe.runtime.personal import Estimate
from tests.gaze.scene import CAMERA, FACE, SIZE, DotReader, Scene, direction, project

quick = settings(derandomize=True, deadline=None, max_examples=20)


def within(*limits):
    return st.tuples(*(st.integers(-limit, limit) for limit in limits))


def look(scene, tracker=None, **model):
    tracker = tracker or GazeTracker(DotReader(**model), camera=CAMERA)
    return tracker.estimate(scene.frame, scene.landmarks)


@quick
@given(within(89, 179))
def test_angles_are_a_turn_to_the_left_and_a_nod_up(angles):
    np.testing.assert_allclose(to_direction(np.array(angles)), direction(*angles), atol=1e-9)
    np.testing.assert_allclose(to_angles(direction(*angles)), angles, atol=1e-9)


@quick
@given(within(20, 25), within(25, 22, 40), within(70, 30))
def test_a_known_head_and_gaze_are_recovered(gaze, pose, place):
    scene = Scene(gaze, pose, (*place, 480))
    found = look(scene)
    np.testing.assert_allclose(found.head.rotation, scene.rotation.as_matrix(), atol=5e-3)
    np.testing.assert_allclose(found.head.angles, pose[:2], atol=0.3)
    np.testing.assert_allclose(found.head.eyes, scene.eyes, atol=1)
    np.testing.assert_allclose(found.angles.value, gaze, atol=1)
    assert (found.angles.lower < gaze).all() and (found.angles.upper > gaze).all()


def test_a_mirrored_frame_negates_the_yaw():
    scene, model = Scene((8, 17), (5, 20, 10), (40, 0, 450)), DotReader()
    tracker = GazeTracker(model, camera=CAMERA)
    plain, poses = look(scene, tracker), model.inputs["head_pose"]
    landmarks = (scene.landmarks * (-1, 1) + (SIZE[0] - 1, 0))[[3, 2, 1, 0, 5, 4]]
    mirrored = tracker.estimate(scene.frame[:, ::-1], landmarks)
    np.testing.assert_allclose(mirrored.angles.value, plain.angles.value * (1, -1), atol=0.3)
    np.testing.assert_allclose(mirrored.head.angles, plain.head.angles * (1, -1), atol=0.01)
    np.testing.assert_allclose(model.inputs["head_pose"], poses[::-1], atol=0.01)
    # The person's left eye is on the picture's right, and goes in as it is.
    assert [eye.view.side for eye in plain.eyes] == ["right", "left"] and poses[1, 1] > 10


@quick
@given(within(25, 30, 30), within(120, 60))
def test_a_mesh_with_depth_gives_its_own_pose(pose, place):
    scene, mesh = Scene(head=pose, place=(*place, 500)), np.zeros((468, 3))
    mesh[head._ON_LEFT] = np.random.default_rng(0).uniform([-70, -40, 0], [-30, 80, 60], (15, 3))
    mesh[head._ON_RIGHT] = mesh[head._ON_LEFT] * (-1, 1, 1)
    mesh[[33, 133, 362, 263, 61, 291]] = FACE
    mesh[[133, 362], 0], mesh[[61, 291], 2] = (-18.7, 18.7), -8.4  # As MediaPipe's are.
    points = scene.placed(mesh)
    ranges = np.linalg.norm(points, axis=1)
    found = head.fit_head(np.c_[project(points), (ranges - 520) * CAMERA.fx / 500], CAMERA)
    np.testing.assert_allclose(found.angles, pose[:2], atol=1.5)
    np.testing.assert_allclose(found.eyes, scene.eyes, atol=8)


def test_the_surer_eye_counts_for_more_and_the_line_meets_the_target():
    found = look(Scene(), std=(6, 2), bias=((5, 0), (0, 0)))
    assert found.angles.value[0] == pytest.approx(0.5, abs=0.3)  # Weights of 1 to 9.
    assert found.angles.upper[0] - found.angles.lower[0] == pytest.approx(3.5 * 2.4, abs=0.1)
    found = look(Scene(target=(60, 40, 0)), std=(6, 2))
    reached = found.origin - found.direction * found.origin[2] / found.direction[2]
    np.testing.assert_allclose(reached, (60, 40, 0), atol=5)


@pytest.mark.parametrize(
    "scene, model, reason",
    [
        (Scene(head=(0, 42, 0)), {}, "eye hidden"),
        (Scene(head=(0, -42, 0)), {}, "eye hidden"),
        (Scene(head=(-50, 0, 0)), {}, "eye hidden"),
        (Scene(place=(0, 0, 2500)), {}, "face too small"),
        (Scene(place=(0, -115, 450)), {}, "eye out of frame"),
        (Scene(), {"familiar": [False, False]}, "unfamiliar"),
        (Scene(), {"std": (np.nan, np.nan)}, "unfamiliar"),
        (Scene(), {"gaze_yaw_accepted": [False, False]}, "too unsure"),
        (Scene(), {"bias": ((9, 0), (0, 0))}, "eyes disagree"),
    ],
)
def test_no_answer_has_its_reason(scene, model, reason):
    found = look(scene, **model)
    assert not found and found.reason == reason and found.angles is found.direction is None


def test_a_blink_a_covered_lens_and_points_that_are_no_face():
    scene, tracker = Scene(head=(0, 10, 30)), GazeTracker(DotReader(), camera=CAMERA)
    assert tracker.estimate(scene.frame, scene.landmarks_68(0.3))
    assert tracker.estimate(scene.frame, scene.landmarks_68(0.1)).reason == "blink"
    assert tracker.estimate(scene.frame // 100, scene.landmarks).reason == "unfamiliar"
    for points in (
        np.zeros((6, 2)),
        *(scene.landmarks[x] for x in ([3, 2, 1, 0, 5, 4], [0, 2, 1, 3, 5, 4])),
    ):
        assert tracker.estimate(scene.frame, points).reason == "no face"


def test_one_unfamiliar_eye_leaves_the_other():
    found = look(Scene((5, 5)), bias=((30, 30), (0, 0)), familiar=[False, True])
    np.testing.assert_allclose(found.angles.value, (5, 5), atol=0.7)


def test_scaled_labels_are_undone():
    # From 450 mm, the original normalisation shrinks a tangent by 450 / 600.
    tracker = GazeTracker(DotReader(), camera=CAMERA, scaled_labels=True)
    pitch = look(Scene((12, 0), place=(0, 0, 450)), tracker).angles.value[0]
    assert pitch == pytest.approx(np.degrees(np.arctan(np.tan(np.radians(12)) / 0.75)), abs=0.7)


def test_smoothing_follows_the_uncertainty_and_not_a_saccade():
    noise = np.random.default_rng(0).normal(size=(200, 2))

    def smoothed(values, std, step=1 / 30):
        smoother, std = Smoother(), np.full(2, std)
        seen = (Estimate(x, std, x - std, x + std) for x in values)
        return np.array([smoother(x, i * step) for i, x in enumerate(seen)])

    unsure, sure = smoothed(noise, 5.0), smoothed(noise, 1.0)
    assert unsure[:, 0].std() < 0.6 < 0.8 < sure[:, 0].std()
    assert (unsure[:, 2] <= noise - 5).all() and (unsure[:, 3] >= noise + 5).all()
    np.testing.assert_allclose(smoothed(noise, 5.0, step=60)[:, 0], noise, atol=0.03)
    noise[100:] += 20
    assert (smoothed(noise, 5.0)[100, 0] == noise[100]).all()


def test_track_smooths_and_estimate_does_not():
    tracker, first, second = GazeTracker(DotReader((5, 5)), camera=CAMERA), Scene(), Scene((0, 4))
    tracker.track(first.frame, 0.0, first.landmarks)
    assert 1.5 < tracker.track(second.frame, 0.03, second.landmarks).angles.value[1] < 3
    assert look(second, tracker).angles.value[1] == pytest.approx(4, abs=0.5)


def test_personal_angles_correct_each_eye():
    tracker = GazeTracker(DotReader((3, 3), bias=((4, 3), (3, -4))), camera=CAMERA)
    angles = [(pitch, yaw) for pitch in (-10, 0, 10) for yaw in (-15, 0, 15)]
    new = Scene((5, -8), (0, 10, 15))
    assert np.abs(look(new, tracker).angles.value - (5, -8)).min() > 2
    tracker.personalize([look(Scene(x), tracker) for x in angles], angles=angles)
    np.testing.assert_allclose(look(new, tracker).angles.value, (5, -8), atol=1)
    tracker.personalize([])
    assert np.abs(look(new, tracker).angles.value - (5, -8)).min() > 2


def test_points_on_a_screen_hold_when_the_head_moves():
    def scene(x, y, **more):  # 5 pixels a millimetre, below the camera and facing the person.
        return Scene(target=(160 - x / 5, 10 + y / 5, 0), **more)

    tracker = GazeTracker(DotReader(bias=((2, -2), (2, 2))), camera=CAMERA)
    points = [(x, y) for x in (100, 800, 1500) for y in (50, 450, 850)]
    samples = [look(scene(*point), tracker) for point in points]
    tracker.personalize(samples, points=points)
    found = look(scene(1100, 300, place=(60, 10, 500), head=(0, 10, 0)), tracker).point
    np.testing.assert_allclose(found.value, (1100, 300), atol=40)
    with pytest.raises(UserError, match="at least 5"):
        tracker.personalize(samples[:4], points=points[:4])


def test_mistakes_get_a_message(tmp_path):
    scene, model = Scene(), DotReader()
    tracker = GazeTracker(model, tmp_path)
    for message, call in {
        r"6, 68, 468 or 478.*\(5, 2\)": lambda: tracker.estimate(scene.frame, scene.landmarks[:5]),
        "not finite": lambda: tracker.estimate(scene.frame, scene.landmarks * np.nan),
        "has no face_detection.*keras-poe fetch": lambda: tracker.track(scene.frame),
        "focal lengths above 0": lambda: Camera(0, 1, 1, 1),
        "intrinsics for this size": lambda: look(
            scene, GazeTracker(model, None, Camera(9, 9, 960, 540))
        ),
        "absent.tflite cannot be read": lambda: GazeTracker(tmp_path / "absent.tflite"),
        "either": lambda: tracker.personalize([look(scene)]),
        r"No sample.*eye hidden \(1\)": lambda: tracker.personalize(
            [look(Scene(head=(0, 50, 0)))], angles=[(0, 0)]
        ),
    }.items():
        with pytest.raises(UserError, match=message):
            call()
    model.metadata["targets"] = {"age": {}}
    with pytest.raises(UserError, match="predicts age"):
        GazeTracker(model)


def test_the_mesh_is_spared_only_while_the_eyes_look_the_same():
    class Finder:
        def landmarks(self, *_):
            measured.append(index)
            return scene.landmarks

    scenes = [Scene(place=(3 * i, -20, 450)) for i in range(8)]  # At a steady speed.
    scenes += [Scene((0, 20), place=(24, -20, 450)), Scene((0, 20), place=(10, -20, 450))]
    follower, measured = Follower(Finder(), CAMERA), []
    for index, scene in enumerate(scenes):  # noqa: B007
        np.testing.assert_allclose(follower(scene.frame).head.eyes, scene.eyes, atol=0.5)
    assert measured == [0, 1, 4, 7, 8, 9]
