import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation
from sklearn import metrics as sk

from hgn_models import metrics
from hograspnet_io import HgnError
from support.formats import any_pose, moved

SEEDS = st.integers(0, 2**32 - 1)


def clouds(seed, frames=5, points=21, noise=0.01):
    rng = np.random.default_rng(seed)
    true = rng.normal((0, 0, 0.6), 0.04, (frames, points, 3))
    return true + rng.normal(0, noise, true.shape), true


def scipy_aligned(own, true, reflections):
    a, b = own - own.mean(0), true - true.mean(0)
    turned = (
        a @ orthogonal_procrustes(a, b)[0]
        if reflections
        else Rotation.align_vectors(b, a)[0].apply(a)
    )
    return turned * np.sum(turned * b) / np.sum(a * a) + true.mean(0)


def test_errors_match_a_loop():
    own, true = clouds(0)
    for n, (p, g) in enumerate(zip(own, true, strict=True)):
        scale = np.linalg.norm(g[9] - g[0]) / np.linalg.norm(p[9] - p[0])
        for errors, placed in (
            (metrics.point_errors(own, true), p),
            (metrics.root_relative_errors(own, true, 3), p - p[3] + g[3]),
            (metrics.scale_translation_errors(own, true), (p - p[0]) * scale + g[0]),
        ):
            np.testing.assert_allclose(errors[n], cdist(placed, g).diagonal(), atol=1e-12)


@given(SEEDS, st.booleans(), st.sampled_from([0.001, 1]))
def test_procrustes_matches_scipy(seed, reflections, noise):
    own, true = clouds(seed, noise=noise)
    expected = [scipy_aligned(*pair, reflections) for pair in zip(own, true, strict=True)]
    aligned = metrics.procrustes_aligned(own, true, reflections)
    np.testing.assert_allclose(aligned, expected, atol=1e-10)
    errors = metrics.procrustes_errors(own, true, reflections)
    np.testing.assert_allclose(errors, np.linalg.norm(aligned - true, axis=-1), atol=1e-12)


@given(SEEDS, st.sampled_from([(1, 1, 1), (1, 1, 0), (0, 0, 1), (1, 1e-7, 0)]), st.integers(-6, 6))
def test_procrustes_undoes_any_similarity_even_of_flat_or_straight_points(seed, extent, power):
    true = clouds(seed, 1)[1][0] * extent
    own = 10.0**power * moved(any_pose(np.random.default_rng(seed)), true)
    assert metrics.procrustes_errors(own, true).max() < 1e-7


def test_a_mirrored_hand_matches_only_when_that_is_allowed():
    true = clouds(1)[1]
    assert metrics.procrustes_errors(true * (-1, 1, 1), true).mean() > 0.02
    assert metrics.procrustes_errors(true * (-1, 1, 1), true, reflections=True).max() < 1e-12


def test_procrustes_of_zeros_and_of_gaps():
    own, true = clouds(2, 3)
    own[0], own[1, 4], true[2, 5:] = 0, np.nan, np.nan
    aligned = metrics.procrustes_aligned(own, true)
    np.testing.assert_allclose(aligned[0], np.tile(true[0].mean(0), (21, 1)))
    assert np.isnan(aligned[1]).all()
    np.testing.assert_allclose(aligned[2, :5], scipy_aligned(own[2, :5], true[2, :5], False))


@given(SEEDS)
def test_pck_and_auc_match_the_trapezoid_rule(seed):
    errors = np.random.default_rng(seed).exponential(0.02, (6, 21))
    errors[0, :4] = 0, 0.05, np.nan, np.inf
    thresholds = np.linspace(0, 0.05, 100)
    curves = (errors[..., None] <= thresholds).mean(1)
    np.testing.assert_allclose(metrics.pck(errors, thresholds), curves.mean(0))
    areas = np.trapezoid(curves, thresholds) / 0.05
    np.testing.assert_allclose(metrics.auc(errors, axis=1), areas)
    assert metrics.auc(errors) == pytest.approx(areas.mean())


@given(SEEDS, st.integers(1, 200), st.integers(1, 200))
def test_f_scores_match_all_pairs(seed, size, true_size):
    own, true = clouds(seed, 3, 200)
    own, true = own[:, :size], true[:, :true_size]
    own[0, 0], own[2] = np.nan, own[2] + 1
    gaps, expected = cdist(own[1], true[1]), []
    for limit in (0.005, 0.015):
        a, b = (gaps.min(0) < limit).mean(), (gaps.min(1) < limit).mean()
        expected.append(2 * a * b / (a + b) if a + b else 0)
    np.testing.assert_allclose(metrics.f_scores(own, true), [[np.nan] * 2, expected, [0, 0]])


@given(SEEDS, st.integers(2, 700))
def test_pose_errors_and_diameters_match_scipy(seed, size):
    rng = np.random.default_rng(seed)
    mesh = rng.normal(0.1, (0.02, 0.05, 0.1), (size, 3))
    own, true = np.array([[any_pose(rng) for _ in range(3)] for _ in range(2)])
    true[:, 0, :3] *= 1.04
    own[0] = true[0] + rng.normal(0, 0.003, (4, 4))
    placed = [(moved(p, mesh), moved(g, mesh)) for p, g in zip(own, true, strict=True)]
    add = [np.linalg.norm(a - b, axis=1).mean() for a, b in placed]
    np.testing.assert_allclose(metrics.add(own, true, mesh), add)
    add_s = [KDTree(b).query(a)[0].mean() for a, b in placed]
    np.testing.assert_allclose(metrics.add_s(own, true, mesh), add_s, atol=1e-7)
    assert metrics.vertex_diameter(mesh) == pytest.approx(pdist(mesh).max())


def test_a_turned_ball_passes_only_add_s_and_its_box_is_wider_by_root_three():
    ball = np.random.default_rng(0).normal(size=(6000, 3))
    ball *= 0.05 / np.linalg.norm(ball, axis=1, keepdims=True)
    poses = np.diag([-1.0, -1, 1, 1]), np.eye(4), ball
    diameter = metrics.vertex_diameter(ball)
    assert metrics.box_diameter(ball) / diameter == pytest.approx(3**0.5, rel=0.002)
    errors = [metrics.add(*poses), metrics.add_s(*poses), np.nan]
    assert metrics.add_01d(errors, diameter).tolist() == [False, True, False]
    assert metrics.add_s(*poses, most_queries=2048) == pytest.approx(errors[1], rel=0.03)
    assert np.isnan(metrics.add_s(np.full((4, 4), np.nan), *poses[1:]))


@pytest.mark.parametrize("size", [1, 7, 502])
def test_class_scores_match_scikit_learn(size):
    own, true = np.random.default_rng(size).choice([0, 1, 4, 9], (2, size)).astype(np.uint8)
    true[0] = 9
    assert metrics.accuracy(own, true) == pytest.approx(sk.accuracy_score(true, own))
    counts = sk.confusion_matrix(true, own, labels=range(30))
    np.testing.assert_array_equal(metrics.confusion_matrix(own, true, 30), counts)
    assert metrics.micro_f1(own, true) == pytest.approx(sk.f1_score(true, own, average="micro"))
    assert metrics.macro_f1(own, true) == pytest.approx(sk.f1_score(true, own, average="macro"))
    assert metrics.binary_f1(own > 3, true > 3) == pytest.approx(sk.f1_score(true > 3, own > 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_contact_bins(dtype):
    bins = metrics.contact_bins(np.array([0, 0.099, 0.1, 0.399, 0.4, 0.7, 0.95, 1, np.nan], dtype))
    assert bins.dtype == np.uint8
    assert bins.tolist() == [0, 0, 1, 3, 4, 7, 9, 9, 0]


def test_the_interval_matches_scipy_over_sequences_and_is_wider_than_over_frames():
    rng = np.random.default_rng(0)
    sizes = rng.integers(5, 100, 40)
    groups = np.repeat(np.arange(40), sizes)
    values = rng.normal(10, 2, 40)[groups] + rng.normal(0, 0.5, len(groups))
    expected = stats.bootstrap(
        (np.bincount(groups, values), sizes),
        lambda sums, counts, axis: sums.sum(axis) / counts.sum(axis),
        paired=True,
        method="percentile",
        rng=rng,
    ).confidence_interval
    ends = metrics.bootstrap_interval(values, groups.astype(str), resamples=10_000)
    np.testing.assert_allclose(ends, expected, atol=0.04)
    alone = metrics.bootstrap_interval(values)
    assert np.ptp(ends) > 4 * np.ptp(alone)
    np.testing.assert_array_equal(alone, metrics.bootstrap_interval(values))
    assert np.isnan(metrics.bootstrap_interval(values, 0 * groups)).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda own, true: metrics.point_errors(own[:, :20], true),
        lambda own, true: metrics.procrustes_errors(own[..., :2], true[..., :2]),
        lambda own, true: metrics.root_relative_errors(own, true, 21),
        lambda own, true: metrics.f_scores(own[:2], true),
        lambda own, true: metrics.add(own, true, own[0]),
        lambda own, true: metrics.box_diameter(own[0] * np.nan),
        lambda own, true: metrics.confusion_matrix([0, 3], [0, 1], 3),
        lambda own, true: metrics.confusion_matrix([0, -1], [0, 1]),
        lambda own, true: metrics.accuracy([[1], [2]], [1, 2]),
        lambda own, true: metrics.bootstrap_interval([1, 2], [0]),
    ],
)
def test_wrong_shapes_and_ranges_are_refused(call):
    with pytest.raises(HgnError):
        call(*clouds(0))
