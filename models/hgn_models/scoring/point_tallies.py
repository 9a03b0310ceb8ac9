"""Figures of joints and of hand meshes."""

import numpy as np

from hgn_models import metrics
from hgn_models.scoring.blocks import Block, with_slots
from hgn_models.scoring.result import Result
from hgn_models.scoring.tally import Rules, Tally
from hgn_models.scoring.truth import Truth
from hograspnet_io.store.labels import Array

THRESHOLDS_M = np.linspace(0, 0.05, 100)
_FIGURES = {
    "absolute": ("mpjpe_mm", "auc"),
    "root": ("mpjpe_root_mm", "auc_root"),
    "procrustes": ("pa_mpjpe_mm", "pa_auc"),
}


class JointTally(Tally):
    field = "joints_3d"

    def __init__(self, truth: Truth, rules: Rules) -> None:
        super().__init__(truth, rules)
        self.root, self.prefix = 0, ""
        self._within: dict[str, Array] = {}

    def measure(self, own: Array, true: Array, rows: Array, block: Block, at: Array) -> Block:
        errors = {} if self.rules.root_relative else {"absolute": metrics.point_errors(own, true)}
        errors["root"] = metrics.root_relative_errors(own, true, self.root)
        errors["procrustes"] = metrics.procrustes_errors(own, true, self.rules.reflections)
        known = np.isfinite(true[..., 0])
        count = known.sum(1)
        means, areas = {}, {}
        for alignment, each in errors.items():
            mean, area = _FIGURES[alignment]
            means[mean] = 1000 * each.sum(1, where=known) / count
            areas[area] = metrics.auc(each, axis=1) * known.shape[1] / count
            areas[area][np.isnan(means[mean])] = np.nan
            # The last threshold counts the points that have an error at all.
            within = metrics.pck(each, [*THRESHOLDS_M, np.inf]) * each.size
            self._within[alignment] = self._within.get(alignment, 0) + within
        if self.field == "joints_3d":
            scaled = metrics.scale_translation_errors(own, true)
            means["st_mpjpe_mm"] = 1000 * scaled.sum(1, where=known) / count
        return {self.prefix + name: values for name, values in (means | areas).items()}

    def describe(self, result: Result) -> None:
        _describe_alignment(result, self.rules)
        result.pck["thresholds_mm"] = (1000 * THRESHOLDS_M).tolist()
        for alignment, within in self._within.items():
            if within[-1]:
                result.pck[self.prefix + alignment] = (within[:-1] / within[-1]).tolist()


class NativeJointTally(JointTally):
    field = "native_joints_3d"
    noun = "skeleton"

    def __init__(self, truth: Truth, rules: Rules) -> None:
        super().__init__(truth, rules)
        self.root, self.prefix = truth.native.root, "native_" * truth.has("joints_3d")

    def _predicted(self, values: Array) -> Array:
        chosen = self.truth.native.chosen
        return values[:, :, chosen] if chosen and values.shape[2] > max(chosen) else values

    def describe(self, result: Result) -> None:
        super().describe(result)
        chosen = self.truth.native.chosen
        which = f"The benchmark's {len(chosen)} joints" if chosen else "The dataset's own joints"
        result.conventions["skeleton"] = f"{which}, with number {self.root} as the root."


class VertexTally(Tally):
    field = "hand_vertices"

    def measure(self, own: Array, true: Array, rows: Array, block: Block, at: Array) -> Block:
        own, true = own.astype(np.float64), true.astype(np.float64)
        aligned = metrics.procrustes_aligned(own, true, self.rules.reflections)
        placed = {"pa_": aligned} if self.rules.root_relative else {"": own, "pa_": aligned}
        shifted = own + self._wrist_offsets(rows, block, at)[:, None]
        values = {"vertex_root_mm": 1000 * metrics.point_errors(shifted, true).mean(1)}
        for prefix, points in placed.items():
            errors = metrics.point_errors(points, true)
            values[f"{prefix}vertex_mm"] = 1000 * errors.mean(1)
            values[f"{prefix}vertex_auc"] = metrics.auc(errors, axis=1)
            if not self.rules.quick:
                scores = metrics.f_scores(points, true)
                values[f"{prefix}f_5mm"], values[f"{prefix}f_15mm"] = scores.T
        return values

    def _wrist_offsets(self, rows: Array, block: Block, at: Array) -> Array:
        """From the predicted wrist to the true one. A mesh alone has no wrist."""
        wrists = np.full((len(rows), 3), 0.0 if self.rules.root_relative else np.nan)
        if not self.truth.has("joints_3d"):
            return np.full_like(wrists, np.nan)
        if "joints_3d" in block:
            given = with_slots(block["joints_3d"], at.shape[1])[at][:, 0]
            wrists = np.where(np.isfinite(given), given, wrists)
        true = with_slots(self.truth.read("joints_3d", rows), at.shape[1])
        return np.asarray(true[np.arange(len(rows)), at.nonzero()[1], 0] - wrists)

    def describe(self, result: Result) -> None:
        _describe_alignment(result, self.rules)
        if "vertex_root_mm" not in result.figures:
            result.left_out["vertex_root_mm"] = "It needs each mesh's wrist, from `joints_3d`."


def _describe_alignment(result: Result, rules: Rules) -> None:
    mirror = "allowed, as in the benchmarks' scripts" if rules.reflections else "not allowed"
    result.conventions["alignment"] = (
        "`root` joins the roots. `pa` fits rotation, scale and translation, with reflections "
        f"{mirror}. `st` is HO3D's scale and translation. The others have none."
    )
    if rules.root_relative:
        result.left_out["absolute figures"] = (
            "The predictions are relative to the wrist, so they do not place the hand."
        )
