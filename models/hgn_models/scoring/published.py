"""The figures of HOGraspNet's paper (Cho et al., ECCV 2024), and why ours differ in kind."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hgn_models.scoring.result import Published, Result
from hograspnet_io.dataset import Dataset


class Trained(NamedTuple):
    """One store that an estimator was trained on. `converter` is its source format."""

    title: str
    converter: str
    synthetic: bool
    protocol: str
    split: str
    rows: int
    preset: str


_FULL_ROWS = {"hograspnet": 1_489_112, "dexycb": 581_968}
_TITLES = {"hograspnet": "HOGraspNet", "ho3d": "HO3D"}
# fmt: off
_TABLE_3 = {
    "cracker_box": 88.79, "potted_meat_can": 59.47, "banana": 58.21, "apple": 75.74,
    "wine_glass": 97.13, "bowl": 94.64, "mug": 72.04, "plate": 99.42, "spoon": 50.60,
    "knife": 38.17, "small_marker": 28.29, "spatula": 67.16, "flat_screwdriver": 63.52,
    "hammer": 82.99, "baseball": 73.72, "golf_ball": 46.27, "credit_card": 34.06, "dice": 2.44,
    "disk_lid": 99.29, "smartphone": 52.22, "mouse": 41.40, "tape": 62.34,
    "master_chef_can": 88.75, "scrub_cleanser_bottle": 89.80, "large_marker": 34.59,
    "stapler": 61.40, "note": 88.70, "scissors": 54.34, "foldable_phone": 25.02,
    "cardboard_box": 77.80,
}
_TABLE_4 = {"hograspnet": (42.65, 9.36), "ho3d": (57.31, 10.31)}
_IN_ALL_THREE = {
    "003_cracker_box", "010_potted_meat_can", "011_banana", "021_bleach_cleanser", "025_mug",
    "037_scissors",
}
# fmt: on
_ON_S0 = {
    "hflnet": (
        "HFL-Net on HOGraspNet S0 (section 4.3 and Table 3)",
        {"pa_mpjpe_mm": 5.67, "add_01d_class_mean": 63.61},
        "The paper does not state its schedule, its ADD diameter, which objects it takes as "
        "symmetric, or whether Procrustes may mirror. Our crops and augmentation also differ a "
        "little from HFL-Net's.",
    ),
    "grasp": (
        "the grasp classifier on HOGraspNet S0 (section 4.2)",
        {"accuracy": 0.88, "contact_f1_micro": 0.95},
        "The paper does not state its network's sizes, its schedule, which frames it classifies, "
        "or whether its contact F1 is micro, macro or binary.",
    ),
}


def published_figures(result: Result, view: Dataset, trained: Sequence[Trained]) -> list[Published]:
    converter, found = view.store.manifest.converter, []
    if converter == "hograspnet":
        for estimator, (source, figures, unstated) in _ON_S0.items():
            if result.estimator == estimator or (not result.estimator and result.protocol == "s0"):
                reasons = [*_of_test(result, view), *_of_training(trained, converter)]
                reasons += [*_of_s0(result, view, trained), unstated]
                found.append(Published(source, figures, reasons))
                if estimator == "hflnet" and "add_01d" in result.figures:
                    found[-1].by_object = {
                        name: _TABLE_3[name.lower()]
                        for name in view.info.objects.values()
                        if name.lower() in _TABLE_3
                    }
    if converter == "dexycb" and result.estimator in ("hflnet", ""):
        for name, (root, aligned) in _TABLE_4.items():
            if not trained or any(each.converter == name for each in trained):
                source = f"HFL-Net trained on {_TITLES[name]} and tested on DexYCB (Table 4)"
                reasons = [
                    *_of_test(result, view),
                    *_of_training(trained, name),
                    *_of_table_4(view),
                ]
                figures = {"mpjpe_root_mm": root, "pa_mpjpe_mm": aligned}
                found.append(Published(source, figures, reasons))
    for each in found:
        each.source = f"Cho et al. 2024, {each.source}"
        each.figures = {name: v for name, v in each.figures.items() if name in result.figures}
    return [each for each in found if each.figures]


def _of_test(result: Result, view: Dataset) -> Iterator[str]:
    if result.synthetic:
        yield "These rows are synthetic."
    if (rows := len(view.store)) != (full := _FULL_ROWS[view.store.manifest.converter]):
        yield f"The store has {rows:,} rows, and the full download has {full:,}."
    if result.rows != result.split_rows:
        yield f"The rows are narrowed to {result.rows:,} of {result.split_rows:,}."
    if not (result.protocol and result.split):
        yield "The rows are not a protocol's test set."
    elif result.split != "test":
        yield f"The split is {result.split}, not test."
    for name, each in result.coverage.items():
        if each.missing_rows:
            yield f"Only {each.scored:,} of {each.labelled:,} labels of {name} have a prediction."


def _of_training(trained: Sequence[Trained], converter: str) -> Iterator[str]:
    if not trained:
        yield "Which model made these predictions, and how it was trained, is not recorded."
    elif all(each.converter != converter for each in trained):
        yield f"The model was not trained on {_TITLES[converter]}."
    for preset in sorted({each.preset for each in trained} - {"paper"}):
        yield f"The preset is {preset}, not paper."
    for each in trained:
        if each.synthetic:
            yield "The model was trained on synthetic rows."
        if each.converter != converter:
            yield f"The model was trained on {each.title}, which the paper's was not."
        elif each.split != "trainval":
            yield f"The model was trained on {each.split or 'all rows'}, not on trainval."


def _of_s0(result: Result, view: Dataset, trained: Sequence[Trained]) -> Iterator[str]:
    own = [each for each in trained if each.converter == "hograspnet"]
    if result.protocol not in ("s0", None):
        yield f"The protocol is {result.protocol}, not s0."
    for protocol in sorted({each.protocol or "no protocol" for each in own} - {"s0"}):
        yield f"The model was trained under {protocol}, not s0."
    if "s1" in (result.protocol, *(each.protocol for each in own)):
        yield "S1's subjects are our own list, for the authors publish none."
    if own and len(view.store) == _FULL_ROWS["hograspnet"]:
        rows, full = sum(each.rows for each in own), len(view.whole().split("s0", "trainval"))
        if rows != full:
            yield f"The model was trained on {rows:,} rows, and s0's training set has {full:,}."


def _of_table_4(view: Dataset) -> Iterator[str]:
    if view.ycb_names != _IN_ALL_THREE:
        yield (
            "The paper keeps the objects that HOGraspNet, HO3D and DexYCB share, and these rows "
            f"have another set. By name they are {', '.join(sorted(_IN_ALL_THREE))}."
        )
    yield (
        "The paper does not state its list of shared objects, its training rows, its schedule or "
        "its DexYCB protocol. We take its MPJPE as relative to the wrist, as HFL-Net's is."
    )
