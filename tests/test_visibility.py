"""The per-joint visibility rule."""

import itertools

import numpy as np
import pytest

from hograspnet_io.visibility import joint_visibility
from support.cast_rows import cast_row

SIZE = (30, 40)


def state(at=(20, 15), z=0.8, depth=790, mask=255, box=None, scale=0.001):
    """Judge one joint. A number for `depth` or `mask` fills the image."""
    depth = None if depth is None else np.full(SIZE, depth, np.uint16)
    mask = None if mask is None else np.full(SIZE, mask, np.uint8)
    visible, known = joint_visibility(
        np.array([[at]], float), np.array([[z]]), depth, scale, mask, box
    )
    assert known.item() or not visible.item()
    return "visible" if visible.item() else "hidden" if known.item() else "unknown"


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({}, "visible"),
        ({"depth": 761}, "visible"),
        ({"depth": 759}, "hidden"),
        ({"depth": 2000}, "visible"),
        ({"depth": 7590, "scale": 0.0001}, "hidden"),
        ({"mask": 0}, "hidden"),
        ({"depth": 0}, "unknown"),
        ({"depth": 0, "mask": 0}, "hidden"),
        ({"scale": np.nan}, "unknown"),
        ({"at": (-4, 15)}, "visible"),
        ({"at": (-5, 15)}, "unknown"),
        ({"at": (20, 1e30)}, "unknown"),
        ({"at": (2, 15), "mask": 0}, "unknown"),
        ({"at": (np.nan, np.nan), "mask": 0}, "unknown"),
        ({"z": np.nan, "mask": 0}, "unknown"),
        ({"z": -0.8}, "unknown"),
        ({"mask": 0, "box": (0, 0, 10, 10)}, "unknown"),
        ({"mask": 0, "box": (16, 11, 9, 9)}, "hidden"),
        ({"mask": 0, "box": (0, 0, 10, 10), "depth": 700}, "hidden"),
        ({"depth": None}, "unknown"),
        ({"depth": None, "mask": 0, "scale": None}, "hidden"),
        ({"mask": None}, "unknown"),
        ({"mask": None, "depth": 700}, "hidden"),
        ({"mask": None, "depth": None}, "unknown"),
    ],
)
def test_one_joint(case, expected):
    assert state(**case) == expected


def published_rule(joints_2d, joints_z, depth_m, mask):
    visible = np.zeros(joints_z.shape, bool)
    for joint in np.ndindex(joints_z.shape):
        u, v = (round(each) for each in joints_2d[joint])
        for x, y in itertools.product(range(u - 4, u + 5), range(v - 4, v + 5)):
            if 0 <= x < SIZE[1] and 0 <= y < SIZE[0] and mask[y, x]:
                visible[joint] |= joints_z[joint] - depth_m[y, x] < 0.04
    return visible


@pytest.mark.parametrize("seed", range(5))
def test_what_is_known_does_not_depend_on_what_is_missing(seed):
    draw = np.random.default_rng(seed)
    joints_2d, joints_z = draw.uniform(-6, (46, 36), (4, 21, 2)), draw.uniform(0.7, 1.0, (4, 21))
    depth = draw.integers(650, 850, SIZE).astype(np.uint16)
    mask = (draw.random(SIZE) < 0.03).astype(np.uint8) * 255
    truth = published_rule(joints_2d, joints_z, depth / 1000, mask)
    visible, _ = joint_visibility(joints_2d, joints_z, depth, 0.001, mask, None)
    assert np.array_equal(visible, truth)

    depth[draw.random(SIZE) < 0.3] = 0
    mask[:, 30:] = 0
    visible, known = joint_visibility(joints_2d, joints_z, depth, 0.001, mask, (0, 0, 30, 30))
    assert np.array_equal(visible[known], truth[known])
    assert 0 < visible.sum() < known.sum() < known.size


def test_it_agrees_with_a_ray_caster_but_errs_towards_visible():
    casts = [cast_row(seed) for seed in range(20)]
    truth = np.concatenate([cast.in_sight for cast in casts])
    visible, known = np.concatenate(
        [
            joint_visibility(
                r["joints_2d"], r["joints_3d"][..., 2], r["depth"], 0.001, r["hand_mask"]
            )
            for r, _ in casts
        ],
        axis=-1,
    )[:, 0]
    assert known.all()
    assert 0.3 < truth.mean() < 0.7
    assert visible[truth].mean() > 0.95
    assert (visible == truth).mean() > 0.75
