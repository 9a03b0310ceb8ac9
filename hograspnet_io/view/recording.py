"""A take as a Rerun recording: a 3D scene, and each camera's images, along a timeline."""

import uuid

import cv2
import numpy as np
import rerun as rr
import simplejpeg

from hgn_schemas.skeletons import Skeleton
from hograspnet_io.errors import HgnError
from hograspnet_io.geometry import affine, nearest_rotation, transform_points
from hograspnet_io.loading.points import sample_points
from hograspnet_io.progress import Progress
from hograspnet_io.rendering import Body
from hograspnet_io.rendering.shading import corner_normals
from hograspnet_io.store.image_codecs import JPEG_START
from hograspnet_io.store.labels import Array
from hograspnet_io.view.blueprint import TIMELINE, blueprint, camera_path, placed_cameras
from hograspnet_io.view.drawing import Square, joint_colours
from hograspnet_io.view.shapes import UNTOUCHED_OBJECT_COLOUR, contact_colours, moved
from hograspnet_io.view.shots import Hand, Item, Shot
from hograspnet_io.view.take import Take

POINTS_PER_CAMERA = 16_000
# Rerun counts pixels from their corners, and the store from their centres.
HALF_PIXEL = 0.5

_CLOUD_PADDING = 1.6
_CLOUD_BEHIND_M = 0.15


def recording(take: Take, progress: Progress) -> bytes:
    """Return the content of an .rrd file."""
    stream = rr.RecordingStream("hgn", recording_id=uuid.uuid4())
    if not rr.is_enabled(stream):
        raise HgnError("Rerun is switched off by the variable RERUN. Unset it.")
    stream.set_log_time_enabled(False)
    stream.set_log_tick_enabled(False)
    # Rerun's own file sink hangs on a full disk.
    sink = rr.binary_stream(stream)
    try:
        stream.send_recording_name(take.name)
        stream.send_blueprint(blueprint(take))
        recorder = _Recorder(take, stream)
        with progress.stage("Recording", len(take.instants), "frames", minor=True) as stage:
            for instant in take.instants:
                stream.set_time(TIMELINE, sequence=instant.frame)
                recorder.add(take.shots(instant))
                stage.advance(1)
    finally:
        # Each read is a whole file, so there is only one. Rerun complains of data left unread.
        content = sink.read() or b""
        stream.disconnect()
    return content


class _Recorder:
    """Rerun shows an entity until it is replaced, so whatever an instant lacks is cleared."""

    def __init__(self, take: Take, stream: rr.RecordingStream) -> None:
        self._take, self._stream = take, stream
        self._shown: set[str] = set()
        self._shown_before: set[str] = set()
        self._image_forms: dict[str, tuple[tuple[int, ...], str]] = {}
        self._shapes: dict[str, Body] = {}

    def add(self, shots: list[Shot]) -> None:
        self._shown_before, self._shown = self._shown, set()
        placed = placed_cameras(self._take, shots)
        for shot in shots:
            self._add_images(shot)
            if shot in placed:
                self._add_camera(shot, placed[shot])
        if placed:
            shot = max(placed, key=lambda each: len(each.hands) + len(each.items))
            for hand in shot.hands:
                self._add_hand(hand, placed[shot])
            for item in shot.items:
                self._add_item(item, placed[shot])
        for path in sorted(self._shown_before - self._shown):
            self._stream.log(path, self._eraser(path))

    def _eraser(self, path: str) -> rr.AsComponents:
        """The viewer keeps showing an encoded image that is cleared, so a black one replaces it."""
        if path not in self._image_forms:
            return rr.Clear(recursive=False)
        shape, suffix = self._image_forms[path]
        if len(shape) == 3:
            return rr.EncodedImage.from_fields(blob=_encoded(np.zeros(shape, np.uint8), suffix))
        return rr.EncodedDepthImage.from_fields(blob=_encoded(np.zeros(shape, np.uint16), suffix))

    def _log(self, path: str, *content: rr.AsComponents) -> None:
        self._shown.add(path)
        self._stream.log(path, *content)

    def _add_images(self, shot: Shot) -> None:
        path = f"{camera_path(shot.camera)}/image"
        if shot.rgb is not None:
            data = self._take.encoded_rgb(shot) or simplejpeg.encode_jpeg(shot.rgb, 92)
            suffix = "jpeg" if data.startswith(JPEG_START) else "png"
            self._log(
                f"{path}/colour", rr.EncodedImage(contents=data, media_type=f"image/{suffix}")
            )
            self._image_forms[f"{path}/colour"] = shot.rgb.shape, suffix
        if shot.depth_m is not None:
            steps = 1 / shot.sample["depth_scale"]
            depth = rr.EncodedDepthImage(
                _encoded(shot.sample["depth"], "png"),
                media_type="image/png",
                meter=steps,
                colormap="turbo",
                depth_range=[end * steps for end in shot.depth_range],
            )
            self._log(f"{path}/depth", depth)
            self._image_forms[f"{path}/depth"] = shot.depth_m.shape, "png"
        joints, colours, bones, bone_colours = _skeleton(shot.joints_2d + HALF_PIXEL, shot.skeleton)
        if len(joints):
            self._log(
                f"{path}/joints",
                rr.Points2D(joints, colors=colours, radii=rr.Radius.ui_points(2)),
                rr.LineStrips2D(bones, colors=bone_colours, radii=rr.Radius.ui_points(0.75)),
            )

    def _add_camera(self, shot: Shot, world_from_camera: Array) -> None:
        """A camera stays in the scene while it has no row."""
        path = camera_path(shot.camera)
        # Rerun draws a frustum only under a rigid pose. The points go through the exact one.
        rigid = affine(nearest_rotation(world_from_camera[:3, :3]), world_from_camera[:3, 3])
        self._stream.log(path, _transform(rigid))
        if shot.lens is None:
            return
        intrinsics = shot.sample["intrinsics"].copy()
        intrinsics[:2, 2] += HALF_PIXEL
        pinhole = rr.Pinhole(
            image_from_camera=intrinsics, resolution=shot.image_size, image_plane_distance=0.15
        )
        self._stream.log(f"{path}/image", pinhole)
        if cloud := _point_cloud(shot, world_from_camera):
            self._log(f"/world/points/{rr.escape_entity_path_part(shot.camera)}", cloud)

    def _add_hand(self, hand: Hand, world_from_camera: Array) -> None:
        path = f"/world/hands/{hand.name}"
        joints, colours, bones, bone_colours = _skeleton(
            transform_points(world_from_camera, hand.joints), hand.skeleton
        )
        self._log(
            f"{path}/skeleton",
            rr.Points3D(joints, colors=colours, radii=0.002 if hand.mesh else 0.005),
            rr.LineStrips3D(bones, colors=bone_colours, radii=0.001 if hand.mesh else 0.003),
        )
        if hand.mesh:
            self._log(f"{path}/mesh", _whole_mesh(moved(world_from_camera, hand.mesh)))

    def _add_item(self, item: Item, world_from_camera: Array) -> None:
        path = f"/world/objects/{rr.escape_entity_path_part(item.name)}"
        self._log(path, _transform(world_from_camera @ item.camera_from_object))
        mesh_path, shape = f"{path}/mesh", item.shape
        if mesh_path not in self._shown_before:
            self._log(mesh_path, _whole_mesh(shape))
        elif not np.array_equal(self._shapes[path].vertices, shape.vertices):
            vertices, normals = _corners(shape)
            self._log(
                mesh_path, rr.Mesh3D.from_fields(vertex_positions=vertices, vertex_normals=normals)
            )
        self._shown.add(mesh_path)
        self._shapes[path] = shape
        if item.contact is not None and (touched := item.contact > 0).any():
            colours = contact_colours(item.contact[touched], UNTOUCHED_OBJECT_COLOUR)
            points = rr.Points3D(shape.vertices[touched], colors=colours, radii=0.0012)
            self._log(f"{path}/contact", points)


def _encoded(image: Array, suffix: str) -> bytes:
    return cv2.imencode(f".{suffix}", image)[1].tobytes()


def _transform(parent_from_child: Array) -> rr.Transform3D:
    """As a matrix, for it need not be rigid."""
    return rr.Transform3D(translation=parent_from_child[:3, 3], mat3x3=parent_from_child[:3, :3])


def _skeleton(joints: Array, skeleton: Skeleton) -> tuple[Array, Array, Array, Array]:
    """Give the known joints of any number of hands and their colours, and the same of bones."""
    joints = joints.reshape(-1, *joints.shape[-2:])
    bones = np.array([pair[::-1] for pair in enumerate(skeleton.parents) if pair[1] >= 0])
    colours = np.broadcast_to(np.array(joint_colours(skeleton), np.uint8), (*joints.shape[:2], 3))
    known = np.asarray(np.isfinite(joints).all(axis=-1))
    whole = known[:, bones].all(axis=-1)
    return joints[known], colours[known], joints[:, bones][whole], colours[:, bones[:, 1]][whole]


def _corners(body: Body) -> tuple[Array, Array]:
    """Give each triangle its own corners, so that sharp edges and texture seams survive."""
    normals = corner_normals(body.vertices, body.faces.T, np.arange(len(body.faces)))
    return body.vertices[body.faces.ravel()], normals.T.reshape(-1, 3)


def _whole_mesh(body: Body) -> rr.Mesh3D:
    vertices, normals = _corners(body)
    if body.texture is None or body.uv is None:
        colours = np.broadcast_to(body.colours, body.vertices.shape)[body.faces.ravel()]
        return rr.Mesh3D(
            vertex_positions=vertices,
            vertex_normals=normals,
            vertex_colors=colours.astype(np.uint8),
        )
    uv = body.uv[(body.faces if body.uv_faces is None else body.uv_faces).ravel()]
    return rr.Mesh3D(
        vertex_positions=vertices,
        vertex_normals=normals,
        # Rerun's v runs down the texture.
        vertex_texcoords=uv * (1, -1) + (0, 1),
        albedo_texture=body.texture,
    )


def _point_cloud(shot: Shot, world_from_camera: Array) -> rr.Points3D | None:
    """Sample the depth round the subject, and colour it from the image."""
    if shot.depth_m is None or shot.lens is None or shot.image_size is None:
        return None
    square = Square.around(shot.subject_pixels, shot.image_size, 1, _CLOUD_PADDING)
    rows, columns = np.ogrid[: shot.image_size[1], : shot.image_size[0]]
    mask = (abs(rows - square.y) < square.side / 2) & (abs(columns - square.x) < square.side / 2)
    mask &= (shot.depth_m > 0) & (shot.depth_m < shot.depth_range[1] + _CLOUD_BEHIND_M)
    if not (count := min(int(mask.sum()), POINTS_PER_CAMERA)):
        return None
    lens = shot.sample["intrinsics"], shot.known("distortion")
    points = sample_points(shot.depth_m, mask, *lens, count, seed=0)
    points = points[np.isfinite(points).all(axis=1)]
    x, y = shot.lens.project(points).round().clip(0, np.subtract(shot.image_size, 1)).astype(int).T
    colours = None if shot.rgb is None else shot.rgb[y, x]
    return rr.Points3D(transform_points(world_from_camera, points), colors=colours, radii=0.0008)
