"""SHOWMe: one rigid grasp for each sequence, and for each frame the camera's pose in its scan."""

import io
import json

import numpy as np

from support import formats as f

K = np.array([[899.783, 0, 653.768], [0, 900.019, 362.143], [0, 0, 1]])
FACES = [(0, 1, 2), (0, 2, 3)]
# The unit of the hand's and object's meshes is not documented, so there is one sequence of each.
UNITS = {"20220705173214": 1000, "20220805164755": 1}


def build(size=1):
    rng = np.random.default_rng(0)
    colour = f.encoded(f.picture(rng, 1280, 720))
    millimetres = f.picture(rng, 1280, 720)[..., 0].astype(np.uint16) * 4
    millimetres[:40] = 0
    points = np.zeros((720, 1280, 3), np.float32)
    points[..., 2], points[:20] = millimetres / 1000, np.nan
    np.savez_compressed(cloud := io.BytesIO(), points)
    images = {"rgb": f.decoded(colour), "depth": 4 * millimetres, "depth_scale": 0.00025}
    files, depths, rows, meshes = {}, {}, {}, {}
    for name, unit in UNITS.items():
        hand, in_scan, root = f.hand(rng, depth=0), f.any_pose(rng, 0), f"SHOWMe/{name}"
        thing = rng.normal(0, 0.04, (4, 3))
        stored = in_scan.copy()
        stored[:3, 3] *= unit
        registration = {
            "object_pose": stored[: 4 if unit == 1000 else 3].tolist(),
            "mano_joints": (1000 * hand.joints).tolist(),
        }
        meshes |= {name: f.moved(in_scan, thing), f"{name}/hand": hand.vertices}
        both = meshes[f"{name}/scan"] = np.vstack([hand.vertices, meshes[name]])
        files |= {
            f"{root}/registration.json": json.dumps(registration).encode(),
            f"{root}/gt_mesh/ho/homesh.obj": f.obj(both, FACES),
            f"{root}/gt_mesh/mano_mesh/mano.obj": f.obj(unit * hand.vertices, FACES),
            f"{root}/gt_mesh/obj_mesh/objmesh.obj": f.obj(unit * thing, FACES),
        }
        for frame in range(3 * size):
            scan = f.any_pose(rng)
            np.savetxt(text := io.BytesIO(), np.linalg.inv(scan))
            files[f"{root}/icp_res/{frame:010}/f_trans.txt"] = text.getvalue()
            row = rows[f"{name}/{frame}"] = {
                "intrinsics": K,
                "hand_side": ["right"],
                "joints_3d": [f.moved(scan, hand.joints)],
                "camera_from_world": scan,
                "camera_from_object": [scan],
            }
            if frame % 3 == 1:
                files[f"{root}/rgb/{frame:010}.png"] = colour
                depths[f"SHOWMe_depth/{name}/depth/{frame:010}.xyz.npz"] = cloud.getvalue()
                row |= images
    # There can be more pictures than poses.
    files[f"{root}/rgb/{3 * size:010}.png"] = colour
    return f.Download(
        "showme",
        {"SHOWMe.zip": files, "SHOWMe_depth.zip": depths},
        rows,
        {"official": dict.fromkeys(rows, "test")},
        label_file=f"{root}/registration.json",
        image_file=f"SHOWMe_depth/{name}/depth/0000000001.xyz.npz",
        meshes=meshes,
    )
