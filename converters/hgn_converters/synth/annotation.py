"""The text files of a capture: one JSON per view, and the table of subjects."""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import numpy as np

from hgn_converters.hograspnet.facts import CAMERAS, FULL_SIZE, OBJECTS, SYNTHETIC_MARK
from hgn_converters.synth.motion import Motion
from hgn_converters.synth.people import Subject
from hgn_converters.synth.plan import Trial
from hgn_converters.synth.rig import CALIBRATION_ERROR_PX, Camera, as_stored, camera_for
from hgn_converters.synth.timeline import FRAMES_PER_SECOND
from hgn_schemas.taxonomy import GRASPS
from hograspnet_io.geometry import Floats, project, transform_points

_MARKERS_OBJECT_CM = np.array([(1.0, 0, 0), (0, 1.0, 0), (0, 0, 1.0), (-1.0, 0, -1.0)])


@dataclass(frozen=True)
class View:
    """One camera at row `instant` of a trial's motion, with its (21, 3) and (21, 2) joints."""

    camera: Camera
    instant: int
    frame: int
    joints_camera_cm: Floats
    joints_px: Floats

    def file(self, folder: str, extension: str) -> str:
        """Name one of this view's files, relative to the trial's folder."""
        return f"{folder}/{self.camera.name}/{self.camera.name}_{self.frame}.{extension}"


def views_of(trial: Trial, motion: Motion) -> list[View]:
    """List a trial's views by camera, then frame."""
    views = []
    for name in CAMERAS:
        camera = camera_for(name, trial.date, trial.number)
        joints_cm = as_stored(transform_points(camera.camera_from_world, motion.joints_world_cm))
        joints_px = as_stored(project(camera.intrinsics, joints_cm))
        views += [
            View(camera, instant, frame, joints_cm[instant], joints_px[instant])
            for instant, (frame, seen_by) in enumerate(trial.cameras_by_frame.items())
            if name in seen_by
        ]
    return views


def annotation_json(trial: Trial, motion: Motion, view: View) -> bytes:
    """Encode a view's labels as the release does: tab indented UTF-8 with a byte order mark."""
    spaced = msgspec.json.format(msgspec.json.encode(_annotation(trial, motion, view)), indent=2)
    # No string in an annotation holds two spaces in a row.
    return codecs.BOM_UTF8 + spaced.replace(b"  ", b"\t")


def subject_table(subjects: Iterable[Subject]) -> bytes:
    """Encode `HOGraspNet_subject_info.csv`."""
    rows = [
        f"{subject.id},{subject.age},{subject.sex},{subject.height_cm},{subject.hand_size_cm}"
        for subject in sorted(subjects, key=lambda subject: subject.id)
    ]
    return "\r\n".join(["Subject,Age,Sex,Height(cm),Handsize(cm)", *rows, ""]).encode()


def _annotation(trial: Trial, motion: Motion, view: View) -> dict[str, object]:
    subject, item, camera = trial.subject, OBJECTS[trial.object_id], view.camera
    width, height = FULL_SIZE
    created = f"20{trial.date[:2]}-{trial.date[2:4]}-{trial.date[4:]} 12:00"
    duration_s = (trial.timeline.end + 1) / FRAMES_PER_SECOND
    image_id = f"{trial.date}{subject.id}{item.id}{trial.grasp_id}{trial.number}{view.frame}"
    ids = {"id": image_id, "image_id": image_id}
    grasp = {"class_id": trial.grasp_id, "class_name": GRASPS[trial.grasp_id].name}

    joints_world_cm = motion.joints_world_cm[view.instant].tolist()
    world_from_object = motion.world_from_object[view.instant]
    world_mm_from_object = world_from_object.copy()
    world_mm_from_object[:3, 3] *= 10
    markers_mm = 10 * transform_points(world_from_object, _MARKERS_OBJECT_CM)

    return {
        "info": {
            "name": SYNTHETIC_MARK,
            "description": "물체를 잡는 손의 합성 데이터",
            "url": "",
            "date_created": created,
            "phase": trial.timeline.phase(view.frame),
        },
        "actor": {
            "id": f"S{subject.id}",
            "sex": subject.sex,
            "age": str(subject.age // 10 * 10),
            "height": subject.height_cm,
            "handsize": subject.hand_size_cm,
        },
        "kinect_camera": {
            "name": "synthetic",
            "time": duration_s,
            "id": 1,
            "height": height,
            "width": width,
        },
        "infrared_camera": [
            {
                "name": "synthetic",
                "time": "0",
                "optics": "none",
                "id": 1,
                "height": 0,
                "width": 0,
                "frame": 0,
                "resolution": 0.0,
            }
        ],
        "images": {
            "id": image_id,
            "date_created": created,
            "width": width,
            "height": height,
            "file_name": [view.file("rgb", "jpg"), view.file("depth", "png")],
            "frame_num": view.frame,
        },
        "object": {
            "id": f"{item.id:02d}",
            "name": item.name,
            "marker_count": len(markers_mm),
            "markers_data": as_stored(markers_mm).tolist(),
            "pose_data": as_stored(world_mm_from_object).tolist(),
            "6D_pose_per_cam": as_stored(camera.camera_from_world @ world_from_object).tolist(),
        },
        "calibration": {
            "error": CALIBRATION_ERROR_PX[trial.date],
            "extrinsic": camera.camera_from_world[:3].tolist(),
            "intrinsic": camera.intrinsics.tolist(),
        },
        "annotations": [{**ids, "type": "K", **grasp, "data": [joints_world_cm]}],
        "Mesh": [
            {
                **ids,
                **grasp,
                "object_name": item.name,
                "object_file": f"{item.folder}.obj",
                "object_mat": world_from_object.tolist(),
                "mano_side": "right",
                # Despite its name, this key holds the root's rotation.
                "mano_trans": [motion.root_axis_angle[view.instant].tolist()],
                "mano_pose": [motion.mano_pose[view.instant].tolist()],
                "mano_betas": [subject.betas.tolist()],
            }
        ],
        "hand": {
            "mano_scale": subject.mano_scale,
            "mano_xyz_root": joints_world_cm[0],
            "3D_pose_per_cam": view.joints_camera_cm.tolist(),
            "projected_2D_pose_per_cam": view.joints_px.tolist(),
        },
        "contact": motion.contact[view.instant].tolist(),
    }
