"""The fit of lens distortion, on offsets that OpenCV's camera model makes."""

import cv2
import numpy as np
import pyarrow as pa
import pytest

from hograspnet_io.report import fit_lenses

FOCAL = 940.0


def offsets(seed, terms=(0, 0, 0, 0), takes=30, focal=FOCAL, constant=(0, 0), noise=1.0):
    """The frames of a take lie close together, and share most of their error."""
    draw = np.random.default_rng(seed)
    take = np.repeat(np.arange(takes), 10)
    position = draw.uniform(-330, 330, (takes, 2))[take] + draw.normal(0, 15, (len(take), 2))
    rays = np.column_stack([position / FOCAL, np.ones(len(take))])

    def bent(focal, terms):
        pinhole = np.diag([focal, focal, 1])
        return cv2.projectPoints(rays, (0, 0, 0), (0, 0, 0), pinhole, np.array(terms, float))[0][
            :, 0
        ]

    error = draw.normal(0, noise, (takes, 2))[take] + draw.normal(0, noise / 4, position.shape)
    vectors = {
        "position": position,
        "offset": bent(focal, terms) - position + constant + error,
        "per_k1": bent(FOCAL, (1, 0, 0, 0)) - position,
    }
    columns = {f"{k}_{'xy'[i]}_px": v[:, i] for k, v in vectors.items() for i in (0, 1)}
    alike = {"camera": "a", "body": "hand", "outline_share": 1.0, "focal_px": FOCAL}
    return columns | {"sequence": take.astype(str)} | {k: [v] * len(take) for k, v in alike.items()}


def fit(columns):
    (lens,) = fit_lenses(pa.table(columns))
    return lens


@pytest.mark.parametrize("k1", [-0.1, 0.1])
def test_k1_has_the_size_and_sign_that_opencv_gives_it(k1):
    lens = fit(offsets(0, (k1, 0, 0, 0), constant=(3, -2)))
    assert (lens.verdict, lens.with_focal) == ("distorted", None)
    assert lens.k1 == pytest.approx(k1, abs=0.015)
    assert lens.constant_px == pytest.approx((3, -2), abs=0.5)


def test_the_interval_holds_although_frames_are_not_independent():
    lenses = [fit(offsets(seed, takes=8, noise=2)) for seed in range(100)]
    assert sum(low < 0 < high for low, high in (lens.k1_interval for lens in lenses)) >= 96
    assert sum(lens.verdict == "distorted" for lens in lenses) <= 2


def test_wrong_labels_and_a_constant_offset_are_not_distortion():
    columns = offsets(1, constant=(6, 6))
    outermost = np.argsort(columns["position_x_px"])[-20:]
    columns["offset_x_px"][outermost] += 35
    assert fit(columns).verdict == "none found"


def test_little_evidence_clears_nothing():
    assert fit(offsets(0, takes=6, noise=4)).verdict == "inconclusive"
    few = fit(offsets(0, (0.2, 0, 0, 0), takes=4))
    assert (few.verdict, few.k1) == ("too few takes", None)


def test_a_kinect_image_under_the_undistorted_images_matrix():
    kinect = (0.463264, -2.566287, 0.000257, 0.000017, 1.518609, 0.345118, -2.396462, 1.447266)
    lens = fit(offsets(0, kinect, focal=908.5))
    assert lens.verdict == "distorted"
    assert lens.with_focal == pytest.approx((0.09, 908.5 / FOCAL - 1), abs=0.02)
    assert lens.with_focal[1] == pytest.approx(908.5 / FOCAL - 1, abs=0.005)
