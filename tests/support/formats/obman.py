"""ObMan: rendered stills in OpenGL's axes, with three renders in each depth and class picture."""

import numpy as np

from support import formats as f

FLIP = np.diag([1.0, -1, -1, 1])
K = np.array([[480.0, 0, 128], [0, 480, 128], [0, 0, 1]])
MODELS = ("02876657", "1a7ba1f4c892e2da30711cdbdbc73924"), ("03624134", "0f3e5c9b7d2a41c8")
SCALE = 0.2
REACHES = {"": 0.4, "hand_": 0.3, "obj_": 0.1}


def build(size=1):
    rng = np.random.default_rng(0)
    scene, person, thing = (f.encoded(f.picture(rng, 256, 256), "JPEG") for _ in range(3))
    # Red is the object alone, green the person alone, and blue the scene.
    classes = np.uint8([0, 100, 22, 24, 21, 20, 3])[f.picture(rng, 256, 256) % 7]
    codes = f.picture(rng, 256, 256) * (classes > 0)
    depth_png, classes_png = f.encoded(codes), f.encoded(classes)
    images = {
        "hand_mask": np.isin(classes[..., 2], (22, 24)) * 255,
        "object_mask": (classes[..., 2] == 100) * 255,
    }
    for channel, (end, colour) in enumerate([("_object", thing), ("_hand", person), ("", scene)]):
        images[f"rgb{end}"] = f.decoded(colour)
        images[f"depth_code{end}"] = codes[..., channel]
        images[f"segmentation{end}"] = classes[..., channel]
    shapes = {model: rng.normal(0, 0.3, (4, 3)) for model in MODELS}
    files, rows, split = {}, {}, {}
    for folder in "train", "val", "test":
        for n in range(1, 1 + 6 * size, 3):
            path, key = f"obman/{folder}/{{}}/{n:08}.{{}}".format, f"{folder}/{n}"
            meta, row = labelled(rng, MODELS[n % 2])
            files |= {
                path("meta", "pkl"): f.pickled(meta, 3),
                path("rgb", "jpg"): scene,
                path("rgb_hand", "jpg"): person,
                path("rgb_obj", "jpg"): thing,
                path("depth", "png"): depth_png,
                path("segm", "png"): classes_png,
            }
            rows[key], split[key] = row | images, folder
    models = {
        f"ShapeNetCore.v2/{kind}/{name}/models/model_normalized.obj": f.obj(points, [(0, 1, 2)])
        for (kind, name), points in shapes.items()
    }
    return f.Download(
        "obman",
        {"obman.zip": files, "ShapeNetCore.v2.zip": models},
        rows,
        {"official": split},
        label_file="obman/val/meta/00000004.pkl",
        image_file="obman/test/segm/00000001.png",
        meshes={f"{'-'.join(model)}@{SCALE}": SCALE * points for model, points in shapes.items()},
        pickles=("obman/train/meta/00000001.pkl",),
    )


def labelled(rng, model):
    """Return a still's pickle and its row."""
    hand, placed, z = f.hand(rng), f.any_pose(rng, 0.6), rng.uniform(0.5, 0.8)
    shift = (0, 0, z) - hand.joints[9]
    joints, vertices, pca = hand.joints + shift, hand.vertices + shift, rng.normal(0, 1, 45)
    meta = {
        "coords_3d": np.float32(f.moved(FLIP, joints)),
        "coords_2d": np.float32(f.pixels_of(K, joints)),
        "verts_3d": np.float32(f.moved(FLIP, vertices)),
        "side": "right",
        "pca_pose": pca,
        "hand_pose": pca,
        "pose": rng.normal(0, 0.3, 156),
        "trans": rng.normal(0, 0.3, 3),
        "shape": np.zeros(10),
        "z": z,
        "affine_transform": np.float32(FLIP @ placed @ np.diag([SCALE, SCALE, SCALE, 1])),
        "obj_scale": SCALE,
        "class_id": model[0],
        "sample_id": model[1],
        "obj_visibility_ratio": np.float64(rng.random()),
        "obj_path": f"/data/shapenet/{model[0]}/{model[1]}/models/model_normalized.obj",
        "sh_coeffs": rng.normal(0, 1, 9),
    }
    for prefix, reach in REACHES.items():
        # The far end is the one called "min".
        meta[f"{prefix}depth_min"], meta[f"{prefix}depth_max"] = np.float32([z + reach, z - 0.1])
    if rng.random() < 0.5:
        meta |= {"grasp_quality": 0.4, "grasp_epsilon": 0.1, "grasp_volume": 0.02}
    return meta, {
        "intrinsics": K,
        "hand_side": ["right"],
        "joints_3d": [joints],
        "joints_2d": [f.pixels_of(K, joints)],
        "hand_vertices": [vertices],
        "mano_pca": [pca],
        "smplh_pose": meta["pose"],
        "depth_range": [(z - 0.1, z + reach) for reach in REACHES.values()],
        "obj_visibility_ratio": meta["obj_visibility_ratio"],
        "grasp_quality": meta.get("grasp_quality", np.nan),
        "object_class": "bottle" if model == MODELS[0] else "knife",
        "object_name": f"{'-'.join(model)}@{SCALE}",
        "camera_from_object": [placed],
    }
