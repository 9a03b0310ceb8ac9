"""Every field's type, dimensions, unit and frame. All other descriptions are derived from here."""

from collections.abc import Collection
from functools import partial
from typing import Annotated, Literal

import msgspec

Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=100)]
DataType = Literal[
    "bool", "uint8", "uint16", "uint32", "int32", "int64", "float32", "float64", "string", "binary"
]
Storage = Literal["column", "array", "colour", "depth", "mask", "computed"]


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    """One named value of a row.

    Attributes:
        storage: a `column` of a table, a Zarr `array` of labels, one of the three kinds of image,
            or `computed` on reading.
        dims: the dimensions of one row's value. Those in `DIMENSIONS` have a fixed size.
        frame: the coordinate frame of the values.
        valid: the boolean field that says where this one is known.
        categories: the names that the stored integers 0, 1, ... stand for.
    """

    storage: Storage
    name: Name
    dtype: DataType
    dims: tuple[str, ...]
    description: str
    unit: str = ""
    frame: str = ""
    valid: str = ""
    categories: tuple[str, ...] = ()

    @property
    def is_image(self) -> bool:
        return self.storage in ("colour", "depth", "mask")


DIMENSIONS = {
    "xyz": 3,
    "uv": 2,
    "channel": 3,
    "corner": 3,
    "box": 4,
    "k_row": 3,
    "k_col": 3,
    "matrix_row": 4,
    "matrix_col": 4,
    "distortion_term": 8,
    "joint": 21,
    "mano_angle": 45,
    "smpl_angle": 69,
    "beta": 10,
}

column = partial(Field, "column")
array = partial(Field, "array")

_MATRIX = ("matrix_row", "matrix_col")
_PLANE = ("y", "x")

# fmt: off
_FRAMES = (
    column("key", "string", (), "Stable name of the row, made of the source's own names."),
    column("subject", "string", (), "The person, as the source names them."),
    column("sequence", "string", (), "One take, without its camera."),
    column("camera", "string", (), "The camera's name or serial number."),
    column("frame", "int32", (), "Frame number, shared by a take's cameras. May have gaps."),
    column("timestamp", "float64", (), "Time of capture, on the source's clock.", "s"),
    column("date", "string", (), "Day of capture, as YYYY-MM-DD."),
    column("trial", "int32", (), "Number of this repetition of the task."),
    column("grasp_id", "int32", (), "Feix number of the take's grasp, 1 to 33. Frames of reach "
           "and release carry it too."),
    column("object_id", "int32", (), "The source's number for the handled object."),
    column("object_name", "string", (), "The handled object, which is always object 0."),
    column("action", "string", (), "What the person is doing."),
    column("intent", "string", (), "Why the person holds the object."),
    column("benchmark_index", "int32", (), "Place, from 0, in the list that the dataset's own "
           "evaluation follows."),
    column("depth_scale", "float64", (), "`depth` times this is metres.", "m"),
    column("calibration_error", "float64", (), "Calibration error that the source reports.", "px"),
)

_CAMERAS = (
    array("intrinsics", "float64", ("k_row", "k_col"), "Pinhole matrix. Stored for the full "
          "frame, and returned for the chosen stream.", "px", "image"),
    array("distortion", "float64", ("distortion_term",), "OpenCV's k1, k2, p1, p2, k3, k4, k5, "
          "k6, for pixels that are known to be distorted."),
    array("camera_from_world", "float64", _MATRIX, "Extrinsics as the source gives them. May be "
          "affine, so invert it as a general matrix.", "m", "camera"),
    array("camera_from_table", "float64", _MATRIX, "Pose of the tag on the table.", "m", "camera"),
    array("crop_box_valid", "bool", (), "The source gives a box."),
    array("crop_box", "float64", ("box",), "The source's box round the hand or person: x, y, "
          "width, height.", "px", "image", "crop_box_valid"),
)

_HANDS = (
    array("hand_side", "uint8", ("hand",), "Which hand each slot holds. Two may be alike.",
          categories=("none", "left", "right")),
    array("hand_valid", "bool", ("hand",), "The hand's joints are labelled."),
    array("joints_3d", "float64", ("hand", "joint", "xyz"), "21 joints in OpenPose order.",
          "m", "camera", "hand_valid"),
    array("joints_2d", "float64", ("hand", "joint", "uv"), "Their projections, which may leave "
          "the image. Stored for the full frame, and returned for the chosen stream.",
          "px", "image", "hand_valid"),
    array("visibility_valid", "bool", ("hand", "joint"), "It is known whether the camera sees "
          "this joint."),
    array("joint_visible", "bool", ("hand", "joint"), "The camera sees this joint.",
          valid="visibility_valid"),
    array("halo_valid", "bool", ("hand",), "The hand has HALO keypoints."),
    array("halo_keypoints", "float64", ("hand", "joint", "xyz"), "The 21 keypoints that drive a "
          "HALO surface.", "m", "camera", "halo_valid"),
)

_HAND_MODEL = (
    array("mano_valid", "bool", ("hand",), "The hand has model parameters."),
    array("mano_pose", "float64", ("hand", "mano_angle"), "Finger pose: 15 axis-angles from the "
          "flat hand, in MANO's joint order.", "rad", "parent joint", "mano_valid"),
    array("mano_pca", "float64", ("hand", "pca_component"), "Finger pose as the source's PCA "
          "weights. These are not angles.", valid="mano_valid"),
    array("mano_pose_from_mean", "float64", ("hand", "mano_angle"), "Finger pose as axis-angles "
          "to add to the model's mean pose.", "rad", "parent joint", "mano_valid"),
    array("mano_betas", "float64", ("hand", "beta"), "Shape.", valid="mano_valid"),
    array("mano_root", "float64", ("hand", "xyz"), "Axis-angle of the rotation nearest to "
          "`camera_from_hand`, for code that expects plain MANO.", "rad", "camera", "mano_valid"),
    array("mano_translation", "float64", ("hand", "xyz"), "The source's translation of the "
          "uncentred model. It is not the wrist.", "m", "camera", "mano_valid"),
    array("camera_from_model", "float64", ("hand", *_MATRIX), "Takes the uncentred model's wrist "
          "at rest to this hand's, where the source gives no other way to find it.",
          "m", "camera", "mano_valid"),
    array("placement_valid", "bool", ("hand",), "The hand's scale is known, so its mesh can be "
          "placed."),
    array("hand_scale", "float64", ("hand",), "Fitted size relative to the model. It is already "
          "part of `camera_from_hand`.", valid="placement_valid"),
    array("camera_from_hand", "float64", ("hand", *_MATRIX), "Places the model's wrist-centred "
          "vertices, posed with no root rotation. May be affine.",
          "m", "camera", "placement_valid"),
    array("vertices_valid", "bool", ("hand",), "The hand has a mesh, whose model gave its joints."),
    array("hand_vertices", "float32", ("hand", "vertex", "xyz"), "The posed model's vertices.",
          "m", "camera", "vertices_valid"),
)

_CONTACT = (
    array("contact_valid", "bool", ("hand",), "The hand has a contact map."),
    array("contact", "float32", ("hand", "vertex"), "Contact of each hand vertex, 0 to 1, as the "
          "manifest defines it.", valid="contact_valid"),
    array("object_contact_valid", "bool", ("object", "object_vertex"), "Contact is known at this "
          "vertex of the object's mesh."),
    array("object_contact", "float32", ("object", "object_vertex"), "Contact of each object "
          "vertex, 0 to 1.", valid="object_contact_valid"),
    array("distance_valid", "bool", ("hand",), "The hand and the handled object both have a "
          "placed mesh."),
    array("contact_distance", "float32", ("hand", "vertex"), "From each hand vertex to the "
          "handled object's surface, negative inside it.", "m", valid="distance_valid"),
    array("penetration", "float32", ("hand",), "How far the deepest hand vertex is inside the "
          "handled object, or 0.", "m", valid="distance_valid"),
    array("contactopt_hand", "float32", ("hand", "vertex"), "ContactOpt's contact of each hand "
          "vertex: 1 within 1 mm, and then 1 mm over the distance.", valid="distance_valid"),
    array("contactopt_object_valid", "bool", ("object", "object_vertex"), "ContactOpt's contact "
          "is known at this vertex of the object's mesh."),
    array("contactopt_object", "float32", ("object", "object_vertex"), "ContactOpt's contact of "
          "each object vertex.", valid="contactopt_object_valid"),
    array("phase", "uint8", ("hand",), "Where the hand is in its grasp of the handled object.",
          categories=("unknown", "reach", "hold", "release")),
    array("hold", "int32", ("hand",), "Where `phase` is `hold`: which of this hand's holds in the "
          "take, from 0."),
    array("model_grasp_valid", "bool", ("hand",), "A classifier has labelled this hand."),
    array("model_grasp_id", "int32", ("hand",), "Model-labelled Feix number, from `hgn derive "
          "STORE grasp`. It is never the dataset's own label.", valid="model_grasp_valid"),
    array("model_grasp_confidence", "float32", ("hand",), "The classifier's probability of it.",
          valid="model_grasp_valid"),
)

_OBJECTS = (
    array("object_ids", "int32", ("object",), "The object in each slot; the manifest gives the "
          "names."),
    array("object_valid", "bool", ("object",), "The object has a pose."),
    array("camera_from_object", "float64", ("object", *_MATRIX), "Places this store's mesh of "
          "the object. May be affine.", "m", "camera", "object_valid"),
    array("object_hinge", "float64", ("object",), "Angle by which the mesh's part 1 turns about "
          "its hinge.", "rad", "object", "object_valid"),
)

_OTHER_SKELETONS = (
    array("native_valid", "bool", ("figure", "native_joint"), "This joint of the dataset's own "
          "skeleton is labelled."),
    array("native_joints_3d", "float64", ("figure", "native_joint", "xyz"), "Joints of each hand "
          "or body in the manifest's `native_skeleton`.", "m", "camera", "native_valid"),
    array("native_2d_valid", "bool", ("figure", "native_joint"), "This joint has a pixel."),
    array("native_joints_2d", "float64", ("figure", "native_joint", "uv"), "Their pixels, which "
          "may leave the image.", "px", "image", "native_2d_valid"),
    array("detection_valid", "bool", ("figure", "detected_joint"), "A detector found this joint."),
    array("detections_2d", "float64", ("figure", "detected_joint", "uv"), "The source's OpenPose "
          "detections. They are not labels.", "px", "image", "detection_valid"),
    array("detection_score", "float64", ("figure", "detected_joint"), "The detector's confidence.",
          valid="detection_valid"),
    array("smpl_valid", "bool", ("figure",), "The body has SMPL parameters."),
    array("smpl_pose", "float64", ("figure", "smpl_angle"), "Body pose: 23 axis-angles.",
          "rad", "parent joint", "smpl_valid"),
    array("smpl_betas", "float64", ("figure", "beta"), "Body shape.", valid="smpl_valid"),
    array("smpl_gender", "uint8", ("figure",), "The SMPL model that the parameters belong to.",
          categories=("unknown", "female", "male", "neutral")),
    array("smpl_root", "float64", ("figure", "xyz"), "Axis-angle of the body's turn about its "
          "pelvis.", "rad", "camera", "smpl_valid"),
    array("camera_from_body", "float64", ("figure", *_MATRIX), "Places the model's "
          "pelvis-centred vertices, posed with no root rotation.", "m", "camera", "smpl_valid"),
)

_IMAGES = (
    Field("colour", "rgb", "uint8", (*_PLANE, "channel"), "Colour, kept as the source's bytes.",
          frame="image"),
    Field("colour", "rgb_augmented", "uint8", (*_PLANE, "channel"), "Colour with the background "
          "replaced by the source.", frame="image"),
    Field("depth", "depth", "uint16", _PLANE, "Distance along z in steps of `depth_scale`. 0 is "
          "no reading.", "depth_scale", "image"),
    Field("mask", "hand_mask", "uint8", _PLANE, "255 on the hand and 0 elsewhere.", frame="image"),
    Field("mask", "object_mask", "uint8", _PLANE, "255 on the handled object and 0 elsewhere.",
          frame="image"),
    Field("mask", "segmentation", "uint8", _PLANE, "The source's class of each pixel, as the "
          "manifest defines it.", frame="image"),
    Field("computed", "image_box", "float64", ("box",), "The returned image's place in the full "
          "frame: x, y, width, height.", "px", "full frame"),
    Field("computed", "mask_box", "float64", ("box",), "Where the returned masks are known: x, "
          "y, width, height. Their zeros outside it mean nothing.", "px", "image"),
)

SUBJECT_FIELDS = (
    column("subject", "string", (), "As in the frames table."),
    column("age", "int32", (), "Age.", "years"),
    column("age_range", "string", (), "Age bracket, such as 20 for the twenties."),
    column("sex", "string", (), "`F` or `M`."),
    column("height", "float64", (), "Body height.", "m"),
    column("hand_length", "float64", (), "From the wrist to the middle fingertip.", "m"),
)

MESH_FIELDS = (
    column("name", "string", (), "As in `object_name`."),
    column("vertices", "float64", ("object_vertex", "xyz"), "In the source's order, with its "
           "scale applied.", "m", "object"),
    column("faces", "int32", ("face", "corner"), "Triangles, as indices into `vertices`."),
    column("uv", "float64", ("texture_vertex", "uv"), "Texture coordinates; v = 0 is the bottom "
           "of the texture."),
    column("uv_faces", "int32", ("face", "corner"), "The same triangles, as indices into `uv`."),
    column("texture", "binary", (), "Colour texture: the source's JPEG or PNG."),
    column("normal_map", "binary", (), "Normal map: the source's JPEG or PNG."),
    column("parts", "uint8", ("object_vertex",), "For a hinged object, 1 on the vertices that "
           "turn."),
    column("hinge", "float64", ("hinge_point", "xyz"), "Two points on the hinge's axis. The turn "
           "is right-handed about the direction from the first to the second.", "m", "object"),
    column("contact", "float32", ("object_vertex",), "For a mesh that belongs to one grasp, the "
           "contact of each vertex: 0 to 1, or NaN where it is unknown."),
)
# fmt: on

SECTIONS: dict[str, tuple[Field, ...]] = {
    "Frames table": _FRAMES,
    "Cameras": _CAMERAS,
    "Hands": _HANDS,
    "Hand model": _HAND_MODEL,
    "Contact": _CONTACT,
    "Objects": _OBJECTS,
    "Other skeletons and bodies": _OTHER_SKELETONS,
    "Images": _IMAGES,
}
FIELDS: dict[str, Field] = {field.name: field for group in SECTIONS.values() for field in group}

# What `hgn derive` can add, apart from validity fields. It never replaces a source's own.
DERIVABLE = {
    "joints": ("joints_3d", "joints_2d", "camera_from_hand", "hand_scale"),
    "vertices": ("hand_vertices", "mano_pose"),
    "contact": (
        "contact_distance",
        "penetration",
        "contactopt_hand",
        "contact",
        "object_contact",
        "contactopt_object",
    ),
    "visibility": ("joint_visible",),
    "phase": ("phase", "hold"),
    "grasp": ("model_grasp_id", "model_grasp_confidence"),
}
DERIVED_BY = {name: what for what, names in DERIVABLE.items() for name in names}

# Small, and the other labels cannot be understood without them.
_ALWAYS_KEPT = {"intrinsics", "distortion", "hand_side", "hand_valid", "object_ids"}


def fields_left_out(fields: Collection[Field], wanted: Collection[str]) -> set[str]:
    """Name the arrays and images that a choice of fields does without. No choice keeps all."""
    if not wanted:
        return set()
    kept = {*wanted, *_ALWAYS_KEPT, *(field.valid for field in fields if field.name in wanted)}
    return {field.name for field in fields if field.storage != "column"} - kept


def fill_value(field: Field) -> float | int | bool:
    """Return what a label array holds where nothing is known."""
    if field.dtype.startswith("float"):
        return float("nan")
    if field.dtype.startswith("int"):
        # Far out of range, so that using it as an index fails where -1 would not.
        return -(1 << (int(field.dtype.removeprefix("int")) - 1))
    return False if field.dtype == "bool" else 0
