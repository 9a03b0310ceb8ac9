"""The objects with their colours, and the files that the download has for each."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import simplejpeg

from hgn_converters.hograspnet.facts import OBJECTS, Item
from hgn_converters.synth.objects.paint import Bytes, Look, paint, unwrap
from hgn_converters.synth.objects.shapes import SHAPES
from hgn_converters.synth.objects.solids import Indices, Solid, X, Z
from hograspnet_io.geometry import Floats
from hograspnet_io.surface import Surface

_WHITE, _BLACK, _STEEL = (238, 236, 228), (32, 32, 36), (176, 181, 188)
_RED, _BLUE, _GREEN = (196, 38, 34), (36, 72, 160), (40, 138, 76)
_YELLOW, _BROWN, _CARD = (236, 200, 58), (84, 56, 30), (188, 148, 102)
_FLAT_NORMAL_RGB = (128, 128, 255)

_LOOKS = {
    "cracker_box": Look(Z, {0: _YELLOW, 0.12: _RED}, _WHITE, "print", "250g|OPEN|CRISP|Wheat"),
    "potted_meat_can": Look(Z, {0: _STEEL, 0.06: _BLUE, 0.93: _STEEL}, _YELLOW, "print", "HAM|340"),
    "banana": Look(X, {0: _BROWN, 0.04: _YELLOW, 0.86: (150, 160, 50), 0.96: _BROWN}, _BROWN),
    "apple": Look(Z, {0: (186, 150, 50), 0.15: (190, 62, 40), 0.4: (170, 30, 34)}, _YELLOW),
    "wine_glass": Look(Z, {0: (150, 172, 186), 0.5: (118, 30, 58), 0.72: (186, 204, 214)}, _WHITE),
    "bowl": Look(Z, {0: _WHITE, 0.1: (170, 50, 40), 0.85: (210, 96, 70)}, _WHITE, words="|Soup|"),
    "mug": Look(Z, {0: (30, 120, 140), 0.9: _WHITE}, _YELLOW, words="|Tea|No.1|Cafe||"),
    "plate": Look(Z, {0: (170, 190, 214), 0.6: _WHITE}, _BLUE, "print", "||||Menu|Oven"),
    "spoon": Look(X, {0: _RED, 0.5: _STEEL}, _BLACK),
    "knife": Look(X, {0: _BLACK, 0.5: _STEEL}, (120, 120, 124)),
    "small_marker": Look(X, {0: _BLUE, 0.08: _WHITE, 0.7: _BLUE}, _BLACK, words="||Fine|0.7"),
    "spatula": Look(X, {0: _GREEN, 0.41: _STEEL, 0.68: _BLACK}, _WHITE),
    "flat_screwdriver": Look(X, {0: _BLACK, 0.12: (232, 120, 24), 0.505: _STEEL}, _BLACK),
    "hammer": Look(X, {0: _BLACK, 0.3: (196, 150, 92), 0.87: (104, 108, 116)}, _RED),
    "baseball": Look(Z, {0: _WHITE}, _RED, "seam", "|||9in||Pro"),
    "golf_ball": Look(Z, {0: (246, 246, 240)}, (60, 64, 70), words="3||Tour||"),
    "credit_card": Look(X, {0: (28, 92, 170), 0.7: (60, 170, 200)}, _WHITE, "print", "BANK|0123"),
    "dice": Look(Z, {0: _WHITE}, _BLACK, "pips"),
    "disk_lid": Look(Z, {0: (200, 160, 50), 0.8: _GREEN}, _WHITE, words="||||JAM|"),
    "smartphone": Look(Z, {0: (120, 140, 170), 0.6: _BLACK}, _BLACK, "screen"),
    "mouse": Look(X, {0: (58, 60, 68), 0.6: (128, 132, 140)}, (90, 190, 220)),
    "tape": Look(Z, {0: _CARD, 0.06: (40, 110, 190), 0.94: (120, 164, 210)}, _WHITE, words="48|"),
    "master_chef_can": Look(Z, {0: _STEEL, 0.04: _BLUE, 0.96: _STEEL}, _WHITE, "print", "BEAN|1kg"),
    "Scrub_cleanser_bottle": Look(Z, {0: _WHITE, 0.86: _GREEN}, _BLUE, "print", "|750|SHINE|Use"),
    "large_marker": Look(X, {0: _BLACK, 0.06: _WHITE, 0.7: _BLACK}, _RED, words="||BOLD|Dry"),
    "stapler": Look(Z, {0: _BLACK, 0.2: _STEEL, 0.5: _RED}, _WHITE),
    "note": Look(X, {0: (226, 170, 60), 0.9: _BROWN}, _BLACK, words="||||NOTES|A5"),
    "scissors": Look(X, {0: (232, 96, 30), 0.36: _STEEL}, _BLACK),
    "foldable_phone": Look(Z, {0: (170, 150, 206), 0.45: _BLACK, 0.55: _STEEL}, _BLACK, "screen"),
    "cardboard_box": Look(
        X, {0: _CARD, 0.42: (214, 186, 140), 0.58: _CARD}, _BROWN, words="UP|A7|"
    ),
}


@dataclass(frozen=True, eq=False)
class Model:
    """One object. Its parts are made when first asked for, since labels need no texture."""

    item: Item
    solid: Solid

    @cached_property
    def surface(self) -> Surface:
        """The surface in centimetres."""
        return Surface(*self.solid)

    @cached_property
    def unwrapped(self) -> tuple[Floats, Indices]:
        return unwrap(self.solid)

    @cached_property
    def texture(self) -> Bytes:
        return paint(_LOOKS[self.item.name], np.random.default_rng(self.item.id))


@cache
def object_model(object_id: int) -> Model:
    item = OBJECTS[object_id]
    return Model(item, SHAPES[item.name]())


@cache
def model_files(object_id: int) -> dict[str, bytes]:
    """Return an object's mesh, material and textures by their names in the models zip."""
    model = object_model(object_id)
    stem = model.item.folder
    material = (
        f"newmtl {stem}\nKd 1 1 1\nmap_Kd {stem}-TPO-T-DIFF.jpg\nnorm {stem}-TPO-T-NORM.jpg\n"
    )
    flat = np.full((16, 16, 3), _FLAT_NORMAL_RGB, np.uint8)
    return {
        f"{stem}/{stem}.obj": _wavefront(model).encode(),
        f"{stem}/{stem}.mtl": material.encode(),
        f"{stem}/{stem}-TPO-T-DIFF.jpg": simplejpeg.encode_jpeg(model.texture, 90),
        f"{stem}/{stem}-TPO-T-NORM.jpg": simplejpeg.encode_jpeg(flat, 90),
    }


def _wavefront(model: Model) -> str:
    item, (vertices_cm, faces), (uv, uv_faces) = model.item, model.solid, model.unwrapped
    corners = 1 + np.stack([faces, uv_faces], axis=-1).reshape(-1, 6)
    lines = [
        f"mtllib {item.folder}.mtl",
        *(f"v {x:.6f} {y:.6f} {z:.6f}" for x, y, z in (vertices_cm / item.mesh_scale).tolist()),
        *(f"vt {u:.5f} {v:.5f}" for u, v in uv.tolist()),
        f"usemtl {item.folder}",
        *("f {}/{} {}/{} {}/{}".format(*face) for face in corners.tolist()),
    ]
    return "\n".join(lines) + "\n"
