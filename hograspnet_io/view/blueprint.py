"""Where a recording's cameras stand, and how Rerun's window is laid out."""

from collections.abc import Sequence

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from hograspnet_io.geometry import transform_points
from hograspnet_io.store.labels import Array
from hograspnet_io.view.shots import Shot
from hograspnet_io.view.take import Take

TIMELINE = "frame"

_BACKGROUND = (46, 50, 60)


def camera_path(camera: str) -> str:
    return f"/world/cameras/{rr.escape_entity_path_part(camera)}"


def placed_cameras(take: Take, shots: Sequence[Shot]) -> dict[Shot, Array]:
    """Give `world_from_camera` where it is known. If it never is, one camera is the world."""
    poses = {shot: shot.known("camera_from_world") for shot in shots}
    placed = {shot: np.linalg.inv(pose) for shot, pose in poses.items() if pose is not None}
    first = next(iter(take.chosen.rows))
    return placed or {shot: np.eye(4) for shot in shots if shot.camera == first}


def blueprint(take: Take) -> rrb.Blueprint:
    """3D views on the left, and a row of colour and depth for each camera on the right."""
    placed = placed_cameras(take, take.shots(take.chosen, images=False))
    kinds = {"rgb": "colour", "depth": "depth"}
    shown = [kind for name, kind in kinds.items() if name in take.dataset.samples.names]
    images = {camera: f"{camera_path(camera)}/image" for camera in take.cameras}
    hidden = [f"- {path}/{kind}" for path in images.values() for kind in ("depth", "joints")]
    whole, meshes, hands = (
        rrb.Spatial3DView(
            origin="/world",
            name=name,
            contents=contents,
            background=_BACKGROUND,
            line_grid=False,
            eye_controls=_eye(placed, eye_m),
        )
        for name, contents, eye_m in (
            (take.name, ["+ /world/**", *hidden], (0.7, -0.35, -0.7)),
            ("Meshes", ["+ /world/hands/**", "+ /world/objects/**"], (0, 0, -0.4)),
            ("Hands, from the far side", ["+ /world/hands/**"], (0, 0.2, 0.35)),
        )
    )
    scene = rrb.Vertical(whole, rrb.Horizontal(meshes, hands), row_shares=[3, 2])
    views = [
        rrb.Spatial2DView(
            origin=path, name=f"{camera} {kind}", contents=[f"+ {path}/{kind}", f"+ {path}/joints"]
        )
        for camera, path in images.items()
        for kind in shown
    ]
    columns = len(shown) * (1 + (len(images) > 4)) if len(images) > 1 else 1
    return rrb.Blueprint(
        rrb.Horizontal(scene, rrb.Grid(*views, grid_columns=columns), column_shares=[3, 2])
        if views
        else scene,
        rrb.TimePanel(state="collapsed", timeline=TIMELINE, fps=take.frame_rate_hz),
        rrb.BlueprintPanel(state="collapsed"),
        rrb.SelectionPanel(state="collapsed"),
    )


def _eye(placed: dict[Shot, Array], offset_m: tuple[float, ...]) -> rrb.EyeControls3D | None:
    """Orbit the subject, from an offset in the first camera's axes."""
    shot, world_from_camera = next(iter(placed.items()))
    if not len(shot.subject_points):
        return None
    target = transform_points(world_from_camera, shot.subject_points).mean(axis=0)
    position = target + world_from_camera[:3, :3] @ offset_m
    # No store says which way is up, but most cameras stand upright.
    up = -np.mean([pose[:3, 1] for pose in placed.values()], axis=0)
    return rrb.EyeControls3D(kind="orbital", position=position, look_target=target, eye_up=up)
