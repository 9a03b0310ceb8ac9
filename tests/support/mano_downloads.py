"""Downloads whose joints `smplx` computed from the made-up MANO files."""

from functools import cached_property

import numpy as np
import trimesh

from support import dexycb_files, hograspnet_files
from support.model_files import mano_arrays, smplx_hand


class ManoView(hograspnet_files.View):
    @cached_property
    def _centred(self):
        vertices, joints = smplx_hand("right", self.fit["pose"], self.fit["betas"])
        return vertices - joints[0], joints - joints[0]

    def hand_in_world(self, model_points):
        is_joints = model_points is hograspnet_files.MODEL_JOINTS
        return super().hand_in_world(self._centred[1] if is_joints else model_points)

    @property
    def vertices_world_cm(self):
        """The toolkit's formula, with the root turned inside the model as it does."""
        fit = self.fit
        vertices, joints = smplx_hand("right", fit["pose"], fit["betas"], fit["root"])
        return 1000 * (vertices - joints[0]) / fit["scale"] + fit["wrist"]


class ManoTake(dexycb_files.Take):
    def world(self, frame):
        """The hand reaches into the handled object."""
        hand, objects, weights = super().world(frame)
        corner = (-0.12 if self.side == "right" else 0.12, -0.03, 0)
        objects[self.grasped] = hand @ dexycb_files.rigid((0.1, 0.2, 0.1 * frame), corner)
        return hand, objects, weights

    def hand(self, serial, frame):
        """Return the axis-angles, vertices and joints, as DexYCB's toolkit gets them."""
        root, weights, translation = np.split(super().labels(serial, frame)["pose_m"][0], [3, 48])
        arrays = mano_arrays(self.side)
        pose = weights @ arrays["hands_components"] + arrays["hands_mean"]
        vertices, joints = smplx_hand(self.side, pose, dexycb_files.BETAS, root)
        return pose, vertices + translation, joints + translation

    def labels(self, serial=dexycb_files.MASTER, frame=0):
        labels = super().labels(serial, frame)
        if frame not in self.unlabelled:
            joints = self.hand(serial, frame)[2]
            projected = joints @ dexycb_files.intrinsics(serial).T
            labels["joint_3d"] = np.float32([joints])
            labels["joint_2d"] = np.float32([projected[:, :2] / projected[:, 2:]])
        return labels


def exact_distance(vertices, faces, points):
    """Ask trimesh, in millimetres, for its tolerances are absolute. Negative is inside."""
    mesh = trimesh.Trimesh(1000 * vertices, faces, process=False)
    distance = trimesh.proximity.closest_point(mesh, 1000 * points)[1] / 1000
    return np.where(mesh.contains(1000 * points), -distance, distance)
