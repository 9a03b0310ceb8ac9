"""The hand model that a store names, and the store's poses in that model's terms."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from hgn_schemas.dataset import HandModel
from hograspnet_io.hands.loading import BUILTIN, load_model
from hograspnet_io.hands.model import Array, SkinnedModel
from hograspnet_io.hands.registry import ModelMissingError
lazy from hograspnet_io.dataset import Dataset

# The source's own form comes before the one that may have been derived from it.
POSES = ("mano_pca", "mano_pose_from_mean", "mano_pose")


def pose_name(names: Collection[str]) -> str:
    return next((pose for pose in POSES if pose in names), POSES[-1])


def parameter_names(dataset: Dataset) -> tuple[str, str]:
    return pose_name(dataset.samples.names), "mano_betas"


def remedy_for(absent: Collection[str], present: Collection[str]) -> str:
    """Say how a store can gain labels that it lacks."""
    if "mano_root" in present and set(absent) <= {"joints_3d", "camera_from_hand"}:
        return "Run `hgn derive STORE joints`."
    return "If the dataset has that, convert its labels and calibration with every field."


def require_parameters(dataset: Dataset, needs: Sequence[str]) -> HandModel:
    stated, title, names = dataset.info.hand_model, dataset.info.title, dataset.samples.names
    if stated is None or stated.name not in ("mano", BUILTIN):
        raise ModelMissingError(f"{title} has no parameters of MANO or of the built-in hand.")
    if absent := [name for name in needs if name not in names]:
        remedy = remedy_for(absent, names)
        raise ModelMissingError(
            f"A hand mesh needs {', '.join(absent)}, which this store of {title} lacks. {remedy}"
        )
    return stated


def stated_model(stated: HandModel, side: str) -> SkinnedModel:
    return load_model(
        stated.name,
        side,
        fingertips=stated.fingertips.get(side),
        fix_left_shape=bool(stated.left_shape_corrected),
    )


def flat_poses(
    stated: HandModel, model: SkinnedModel, batch: Mapping[str, Array], own: Array
) -> Array:
    """Return the chosen hands' (N, 45) axis-angles from the flat hand."""
    name = next(pose for pose in POSES if pose in batch)
    poses: Array = batch[name][own]
    if name == "mano_pca":
        return np.asarray(model.pose_from_pca(poses, add_mean=bool(stated.pca_adds_mean)))
    return poses if name == "mano_pose" else np.asarray(poses + model.mean_pose)
