"""FreiHAND: JSON lists by sample, and four pictures of each training sample."""

import json

import numpy as np

from support import formats as f

VARIANTS = "gs", "hom", "sample", "auto"


def build(size=1):
    rng = np.random.default_rng(0)
    colours = [f.encoded(f.picture(rng, 224, 224), "JPEG") for _ in range(5)]
    pixels = [f.decoded(colour) for colour in colours]
    mask = np.zeros((224, 224), np.uint8)
    mask[60:170, 45:133] = 255
    parts = mask // 255 * 7
    mask_jpeg, parts_png = f.encoded(np.dstack([mask] * 3), "JPEG"), f.encoded(parts)
    main, evaluation, rows, split = {}, {}, {}, {}
    for folder, count, variants in ("training", 3 * size, 4), ("evaluation", 2 * size, 1):
        samples = [sample(rng) for _ in range(count)]
        for name in samples[0][0]:
            text = json.dumps([lists[name].tolist() for lists, _ in samples]).encode()
            if folder == "training" or name in ("K", "scale"):
                main[f"{folder}_{name}.json"] = text
            if folder == "evaluation":
                evaluation[f"{folder}_{name}.json"] = text
        for n, (_, row) in enumerate(samples):
            for variant in range(variants):
                number, shown = variant * 32560 + n, (variant + n) % 5
                key = f"{folder}/{number}"
                main[f"{folder}/rgb/{number:08}.jpg"] = colours[shown]
                rows[key] = row | {"rgb": pixels[shown], "hand_mask": mask}
                if folder == "training":
                    main[f"training/mask/{n:08}.jpg"] = mask_jpeg
                    rows[key]["variant"], split[key] = VARIANTS[variant], "trainval"
                else:
                    evaluation[f"evaluation/rgb/{n:08}.jpg"] = colours[shown]
                    evaluation[f"evaluation/segmap/{n:08}.png"] = parts_png
                    rows[key] |= {"benchmark_index": n, "segmentation": parts}
                    split[key] = "test"
    evaluation["evaluation_errors.json"] = json.dumps([[0.1, 0.2]] * 2 * size).encode()
    return f.Download(
        "freihand",
        {"FreiHAND_pub_v2.zip": main, "FreiHAND_pub_v2_eval.zip": evaluation},
        rows,
        {"official": split},
        label_file="training_xyz.json",
        image_file="training/rgb/00032561.jpg",
    )


def sample(rng):
    """Return one sample's entry in each list, and its row."""
    hand, focal = f.hand(rng, depth=0.7), rng.uniform(400, 600)
    intrinsics = np.array([[focal, 0, 112], [0, focal, 112], [0, 0, 1]])
    # The last three place the middle finger's base, by its pixel and a weak perspective scale.
    place = [*f.pixels_of(intrinsics, hand.joints[9]), focal / hand.joints[9, 2]]
    from_mean = hand.pose - 0.1
    lists = {
        "K": intrinsics,
        "xyz": hand.joints,
        "verts": hand.vertices,
        "mano": np.array([[*hand.turn.as_rotvec(), *from_mean, *hand.betas, *place]]),
        "scale": np.linalg.norm(hand.joints[9] - hand.joints[10]),
    }
    return lists, {
        "intrinsics": intrinsics,
        "reference_bone": lists["scale"],
        "hand_side": ["right"],
        "joints_3d": [hand.joints],
        "joints_2d": [f.pixels_of(intrinsics, hand.joints)],
        "hand_vertices": [hand.vertices],
        "mano_pose_from_mean": [from_mean],
        "mano_betas": [hand.betas],
        "camera_from_hand": [hand.placement],
    }
