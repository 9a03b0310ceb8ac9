"""The files of one sequence, as members of the four kinds of zip."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import simplejpeg

from hgn_converters.hograspnet.facts import crop_origin
from hgn_converters.synth.annotation import View, annotation_json, views_of
from hgn_converters.synth.motion import animate
from hgn_converters.synth.objects.paint import Bytes
from hgn_converters.synth.pictures.studio import HAND, OBJECT, WHOLE_FRAME, Studio, crop_window
from hgn_converters.synth.plan import Trial
from hograspnet_io.rendering import Body
from hograspnet_io.store.png import encode_plane

FULL_FRAMES = "1_Source_data"
LABELS = "2_Labeling_data"
MASKS = "3_extra_data"
CROPS = "4_Source_augmented"


class Member(NamedTuple):
    kind: str
    name: str
    content: bytes


def sequence_members(
    trials: Sequence[Trial], kinds: tuple[str, ...], distortion: float
) -> Iterator[Member]:
    """Yield the files of the trials of one sequence that belong in these kinds of zip."""
    studio = Studio(trials[0], distortion) if CROPS in kinds else None
    for trial in trials:
        motion = animate(trial)
        props = studio.props(trial, motion) if studio else []
        for view in views_of(trial, motion):
            label = annotation_json(trial, motion, view)
            files = [(LABELS, view.file("annotation", "json"), label)]
            if studio:
                bodies = studio.actors(trial, motion, view.instant) + props
                seed = [trial.motion_seed, view.frame, *view.camera.name.encode()]
                files += _images(studio, bodies, view, seed, FULL_FRAMES in kinds)
            for kind, name, content in files:
                yield Member(kind, f"{trial.folder}/{name}", content)


def _images(
    studio: Studio, bodies: list[Body], view: View, seed: list[int], full_frames: bool
) -> Iterator[tuple[str, str, bytes]]:
    window = crop_window(*crop_origin(view.joints_px.astype(np.float64)).tolist())
    crop = studio.shoot(bodies, view.camera, WHOLE_FRAME if full_frames else window, seed)
    if full_frames:
        yield FULL_FRAMES, view.file("rgb", "jpg"), _jpeg(crop.rgb)
        yield FULL_FRAMES, view.file("depth", "png"), encode_plane(crop.depth_mm)
        crop = crop.cut(window)
    augmented = crop.on_another_background(np.random.default_rng([*seed, 1]))
    yield MASKS, view.file("hand_mask", "png"), encode_plane(crop.mask(HAND))
    yield MASKS, view.file("obj_mask", "png"), encode_plane(crop.mask(OBJECT))
    yield CROPS, view.file("rgb_crop", "jpg"), _jpeg(crop.rgb)
    yield CROPS, view.file("rgb_aug", "jpg"), _jpeg(augmented)
    yield CROPS, view.file("depth_crop", "png"), encode_plane(crop.depth_mm)


def _jpeg(rgb: Bytes) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 88, "RGB", "420", fastdct=True))
