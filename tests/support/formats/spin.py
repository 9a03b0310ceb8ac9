"""The npz lists that body models are trained on: 24 or 17 joints, a box, and no camera."""

import io
from functools import partial

import numpy as np

from support.formats import Download, decoded, encoded, picture

# The slot among SPIN's 24 of each joint that a dataset has, in mmpose's order.
H36M = [14, 2, 1, 0, 3, 4, 5, 16, 12, 17, 18, 9, 10, 11, 8, 7, 6]
MPI = [18, 12, 8, 7, 6, 9, 10, 11, 2, 1, 0, 3, 4, 5, 14, 16, 17]
COCO = [*range(12), *range(19, 24)]
H36M_IMAGE = "images/S{}_Directions_1.60457274_{{:06}}.jpg"
# A list's image names, its slots, and the arrays that it has beside the box.
SPIN = {
    "h36m_train": (H36M_IMAGE.format(1), H36M, "S part openpose"),
    "h36m_valid_protocol2": (H36M_IMAGE.format(9), H36M, "S amb"),
    "mpi_inf_3dhp_train": ("S1/Seq1/imageFrames/video_0/frame_{:06}.jpg", MPI, "S part has_smpl"),
    "coco_2014_train": ("train2014/COCO_train2014_{:012}.jpg", COCO, "part openpose"),
    "3dpw_test_all": ("imageFiles/flat_guitar_01/image_{:05}.jpg", COCO, "gender amb s24"),
}
MMPOSE = {
    "h36m_train": ("S1/S1_Posing.54138969/S1_Posing.54138969_{:06}.jpg", H36M, "S part"),
    "mpi_inf_3dhp_test_valid": ("TS1_{:06}.jpg", MPI, "S part"),
}
CROPS = {"h36m_valid_protocol2": "h36m-p2_amb3", "3dpw_test_all": "3dpw_amb3"}


def npz(**arrays):
    out = io.BytesIO()
    np.savez(out, **arrays)
    return out.getvalue()


def flagged(joints):
    """Add the flag, and put zeros where a joint is missing."""
    return np.concatenate([np.nan_to_num(joints), np.isfinite(joints[..., :1])], -1)


def box(centres, sides):
    return np.hstack([centres - sides[:, None] / 2, sides[:, None], sides[:, None]])


def labels(rng, count, slots, has, centred):
    """Return a list's arrays, those of its crop file, and the truth of both."""
    absent = np.where(np.isin(np.arange(24), slots), 0, np.nan)[:, None]
    kept = slice(None) if centred else slots
    centres, sides = rng.uniform(80, 160, (count, 2)), rng.uniform(100, 200, count)
    arrays, crops = {"center": centres, "scale": sides / 200}, {}
    truth = {"crop_box": box(centres, sides)}
    if "S" in has:
        joints = rng.normal((0, 0, 5), 0.3, (count, 24, 3)) + absent
        joints -= joints[:, 14:15] * centred
        arrays["S"] = flagged(joints)[:, kept]
        truth |= {"native_joints_3d": joints[:, None], "pelvis_centred": [centred] * count}
    if "part" in has or "s24" in has:
        flat = rng.uniform(60, 180, (count, 24, 2)) + absent
        arrays["part" if "part" in has else "parts_openpose_s24"] = flagged(flat)[:, kept]
        truth["native_joints_2d"] = flat[:, None]
    if "openpose" in has:
        found = rng.uniform(0.3, 1, (count, 1, 25, 3)) * (200, 200, 1)
        found[:, :, 20:] = np.nan
        arrays["openpose"] = np.nan_to_num(found[:, 0])
        truth |= {"detections_2d": found[..., :2], "detection_score": found[..., 2]}
    if "has_smpl" in has or "gender" in has:
        fit, gender = rng.normal(0, 0.3, (count, 1, 82)), "female" if "gender" in has else "neutral"
        if "has_smpl" in has:
            fit[1], arrays["has_smpl"] = np.nan, np.arange(count) != 1
        else:
            arrays["gender"] = np.full(count, b"f")
        arrays["pose"], arrays["shape"] = np.hsplit(np.nan_to_num(fit[:, 0]), [72])
        names = "smpl_root", "smpl_pose", "smpl_betas"
        truth |= dict(zip(names, np.dsplit(fit, [3, 72]), strict=True))
        truth["smpl_gender"] = [[gender]] * count
    if "amb" in has:
        upper = centres - sides[:, None] * (0, 0.2)
        crops = {"amb_center": upper, "amb_scale": sides / 400}
        truth["ambiguous_box"] = box(upper, sides / 2)
    return arrays, crops, truth


def build(size=1, lists=SPIN):
    rng = np.random.default_rng(0)
    image = encoded(picture(rng, 320, 240), "JPEG")
    pixels, count = {"rgb": decoded(image)}, 3 * size
    tables, images, rows, splits = {}, {}, {}, {}
    for name, (pattern, slots, has) in lists.items():
        arrays, crops, truth = labels(rng, count, slots, has.split(), centred=lists is SPIN)
        # Two people share each image, and the rows are not in the images' order.
        paths = [pattern.format((count - row) // 2) for row in range(count)]
        names = np.array(paths, "S" if name == "h36m_train" else "U")
        tables[f"dataset_extras/{name}.npz"] = npz(imgname=names, **arrays)
        if crops:
            tables[f"crops/{CROPS[name]}.npz"] = npz(**crops)
        images |= dict.fromkeys(paths, image)
        for row, path in enumerate(paths):
            folders = 4 if "imageFrames" in path else path.count("imageFiles")
            key = f"{name}/{'/'.join(path.split('/')[-1 - folders :])}/{row}"
            rows[key] = {field: values[row] for field, values in truth.items()} | pixels
            rows[key] |= {"list_name": name, "benchmark_index": row}
            splits[key] = "trainval" if "train" in name else "test"
    return Download(
        "spin",
        {"dataset_extras.tar.gz": tables, "images.zip": images},
        rows,
        {"official": splits},
        label_file="dataset_extras/h36m_train.npz",
        image_file=paths[0],
    )


BUILDS = {"spin": build, "spin-mmpose": partial(build, lists=MMPOSE)}
