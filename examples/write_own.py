"""Store a capture of your own: `python examples/write_own.py STORE`."""

import sys

import numpy as np
import trimesh

from hgn_converters import write
from hgn_schemas.dataset import DatasetInfo, Protocol
from hgn_schemas.fields import column
from hograspnet_io.hands import load_model
from hograspnet_io.store.meshes import Mesh

INFO = DatasetInfo(
    title="My lab's grasps",
    licence="CC-BY-4.0",
    redistributable=True,
    citation="Unpublished",
    protocols={"people": Protocol("Test is the last person.", carved_val=False)},
)
FORCE = column("grip_force", "float64", (), "At the thumb's sensor.", "N")


def rows():
    """Made-up frames stand in for your loader. Give metres, in OpenCV's camera axes."""
    hand = load_model("builtin")
    for person in "p1", "p2":
        for frame in range(5):
            pose = np.eye(4)
            pose[:3, 3] = -0.08, -0.04, 0.5
            joints = hand.joints(np.tile([0, 0, 0.15 * frame], 15), translation=[0, 0, 0.5])
            yield {
                "key": f"{person}/lift/front/{frame}",
                "subject": person,
                "sequence": f"{person}/lift",
                "camera": "front",
                "frame": frame,
                "split_people": "test" if person == "p2" else "train",
                "rgb": np.full((240, 320, 3), 90, np.uint8),  # or the bytes of a JPEG or PNG
                "depth": np.full((240, 320), 800, np.uint16),
                "depth_scale": 0.001,
                "intrinsics": [[300, 0, 160], [0, 300, 120], [0, 0, 1]],
                "hand_side": ["right"],  # one for each hand
                "joints_3d": [joints],  # NaN for a hand with no label
                "object_names": ["ball"],
                "camera_from_object": [pose],
                "grip_force": 0.5 * frame,
            }


if __name__ == "__main__":
    ball = trimesh.creation.icosphere(radius=0.03)
    meshes = [Mesh("ball", ball.vertices, ball.faces)]
    print(write(sys.argv[1], rows(), INFO, meshes=meshes, fields=[FORCE]))
