"""Labels set against depth and masks, on ray-cast rows and on the real clip."""

import io

import numpy as np
import pytest
import trimesh

import hograspnet_io as hgn
from hgn_converters import convert
from hograspnet_io.report import measure_agreement
from hograspnet_io.report.agreement import spread
from hograspnet_io.report.rows import check_row
from hograspnet_io.report.shapes import Shape, thinned
from support import dexycb_files as dexycb
from support.cast_rows import BOX, SIDE, WALL_M, cast_row

OBJECTS = {1: Shape(np.array(BOX.vertices), np.array(BOX.faces))}
MASKS = ("hand_mask", "object_mask")
SEEDS = range(8)
# The clip's own labels miss the hand by about 3 cm as it comes into view.
WRONG_FRAMES = range(6)


def checked(row, move=(0, 0, 0), without=()):
    """Move both labels, and return the hand's line and the object's."""
    placed = row["camera_from_object"].copy()
    placed[0, :3, 3] += move
    row = row | {"joints_3d": row["joints_3d"] + move, "camera_from_object": placed}
    return list(check_row({k: v for k, v in row.items() if k not in without}, OBJECTS))


@pytest.mark.parametrize("without", [(), ("depth",), MASKS])
@pytest.mark.parametrize("box_ahead", [0.07, -0.05])
def test_occlusion_and_a_forearm_are_not_errors(box_ahead, without):
    for seed in SEEDS:
        hand, box = checked(cast_row(seed, box_ahead).row, without=without)
        assert hand["error_mm"] < 11
        assert box["error_mm"] < 3


def test_an_occluder_that_is_in_no_mask_is_not_an_error():
    for seed in SEEDS:
        assert checked(cast_row(seed).row, without=["object_mask"])[0]["error_mm"] < 11


@pytest.mark.parametrize("move", [(0.03, 0, 0), (0, -0.03, 0), (0, 0, 0.03), (0, 0, -0.03)])
def test_an_error_is_measured_in_size_and_direction(move):
    for seed in SEEDS:
        row = cast_row(seed).row
        centres = row["joints_3d"][0].mean(axis=0), row["camera_from_object"][0, :3, 3]
        for line, centre, slack in zip(checked(row, move), centres, (10, 3), strict=True):
            moved = centre + move
            assert line["error_mm"] == pytest.approx(30, abs=slack)
            along = -1000 * np.dot(move, moved) / np.linalg.norm(moved)
            assert line["along_mm"] == pytest.approx(along, abs=slack)
            offset = np.array([line["offset_x_px"], line["offset_y_px"]])
            assert offset == pytest.approx(
                450 * (centre / centre[2] - moved / moved[2])[:2], abs=slack
            )


@pytest.mark.parametrize("move", [(0.3, 0, 0), (0, 0, 0.2), (0, 0, -0.2)])
def test_an_error_beyond_the_search_is_still_large(move):
    for seed in SEEDS:
        assert all(line["error_mm"] > 50 for line in checked(cast_row(seed).row, move))


def test_a_hand_that_shows_only_its_forearm_is_not_an_error():
    row = cast_row(4).row
    x, y = row["joints_2d"][0].T.astype(int)
    screen = np.s_[y.min() - 15 : y.max() + 15, x.min() - 15 : x.max() + 15]
    depth, mask = row["depth"].copy(), row["hand_mask"].copy()
    depth[screen], mask[screen] = 400, 0
    assert np.count_nonzero(mask) > 300
    hand, _ = checked(row | {"depth": depth, "hand_mask": mask})
    assert (hand["basis"], hand["error_mm"]) == ("depth", 0)


def test_a_label_in_empty_space_is_found_with_no_mask():
    row = cast_row(0).row
    empty = row | {"depth": np.full_like(row["depth"], WALL_M * 1000)}
    assert all(line["error_mm"] > 100 for line in checked(empty, without=MASKS))


def test_what_cannot_be_seen_has_no_figure():
    row = cast_row(0).row
    blank = row | {name: np.zeros_like(row[name]) for name in ("depth", *MASKS)}
    for line in checked(blank):
        assert (line["basis"], line.get("error_mm")) == ("nothing", None)
    assert checked(row, move=(np.nan, 0, 0)) == []


def test_each_of_two_hands_answers_for_its_own_part_of_the_mask():
    row = cast_row(1).row
    both = row | {name: np.hstack([row[name], row[name][:, ::-1]]) for name in ("depth", *MASKS)}
    # Mirror the scene about the line between the two images, and put the optical axis there.
    both["intrinsics"] = row["intrinsics"] + [[0, 0, SIDE / 2 - 0.5], [0, 0, 0], [0, 0, 0]]
    first = row["joints_3d"][0] - row["joints_3d"][0, :, 2:] * ((SIDE / 2 - 0.5) / 450, 0, 0)
    second = first * (-1, 1, 1) + (0, 0.03, 0)
    both["joints_3d"] = np.stack([first, np.full((21, 3), np.nan), second])
    good, moved = check_row(both, {})
    assert (good["slot"], moved["slot"]) == (0, 2)
    assert good["error_mm"] < 11
    assert moved["error_mm"] == pytest.approx(30, abs=9)


def test_a_thinned_scan_keeps_its_shape():
    ball = trimesh.creation.icosphere(5, radius=0.05)
    shape = thinned(np.array(ball.vertices), np.array(ball.faces))
    assert len(shape.faces) < len(ball.faces) / 5
    assert trimesh.Trimesh(*shape).volume == pytest.approx(ball.volume, rel=0.02)


def test_a_sample_is_even_and_seeded():
    rows = np.arange(0, 3000, 3)
    chosen = spread(rows, 100, seed=0)
    assert np.array_equal(chosen // 30, np.arange(100))
    assert np.array_equal(chosen, spread(rows, 100, seed=0))
    assert not np.array_equal(chosen, spread(rows, 100, seed=1))


def test_planted_errors_rank_worst_on_the_real_clip(samples, tmp_path):
    files, draw = dexycb.real_clip_files(samples), np.random.default_rng(0)
    planted = draw.choice(np.arange(len(WRONG_FRAMES), 73), 8, replace=False).tolist()
    moves = draw.normal(size=(8, 3))
    moves[:2] = (0, 0, 1), (0, 0, -1)
    moves *= 0.03 / np.linalg.norm(moves, axis=1, keepdims=True)
    for frame, move in [*zip(planted, moves, strict=True), (73, None)]:
        name = f"{dexycb.CLIP}/labels_{frame:06}.npz"
        labels = dict(np.load(io.BytesIO(files[name])))
        if move is None:
            labels["pose_m"][:], labels["joint_3d"][:], labels["joint_2d"][:] = 0, -1, -1
            labels["seg"][labels["seg"] == 255] = 0
        else:
            labels["joint_3d"] += move
            labels["pose_m"][:, 48:] += move
            pixels = labels["joint_3d"] @ dexycb.intrinsics(dexycb.MASTER).T
            labels["joint_2d"][:] = pixels[..., :2] / pixels[..., 2:]
        files[name] = dexycb.npz(**labels)
    convert(dexycb.write_folder(tmp_path / "source", files), tmp_path / "store", workers=1)

    table = measure_agreement(hgn.open(tmp_path / "store")).sort_by([("error_mm", "descending")])
    ranked = [int(key.rpartition("/")[2]) for key in table["key"].to_pylist()]
    # A planted move can undo up to a centimetre of a label's own error, so allow one near miss.
    assert len(set(ranked[:14]) - {*planted, *WRONG_FRAMES}) <= 1
    assert set(planted) <= set(ranked[:20])
    assert sorted(ranked) == list(range(73))
