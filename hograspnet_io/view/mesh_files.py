# mypy: allow-untyped-calls
"""The meshes of one instant as glTF or Wavefront files."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import trimesh
from PIL import Image

from hograspnet_io.errors import HgnError
from hograspnet_io.rendering import Body
from hograspnet_io.view.shapes import object_body
from hograspnet_io.view.take import Take

# glTF has y up and looks along -z. This is a half turn, so a right hand stays one.
Y_UP_FROM_CAMERA = np.array([1, -1, -1])


def glb_file(take: Take) -> bytes:
    scene = trimesh.Scene()
    for name, body in _bodies(take).items():
        mesh = _mesh(body)
        # glTF's default material is metal, and its vertex colours are linear.
        if body.texture is None:
            linear = trimesh.visual.color.srgb_to_linear(np.asarray(body.colours) / 255)
            colours = np.broadcast_to(np.rint(255 * linear), body.vertices.shape).astype(np.uint8)
            mesh.visual = trimesh.visual.TextureVisuals()
            mesh.visual.vertex_attributes["color"] = trimesh.visual.color.to_rgba(colours)
        texture = None if body.texture is None else Image.fromarray(body.texture)
        mesh.visual.material = trimesh.visual.material.PBRMaterial(
            name, baseColorTexture=texture, metallicFactor=0, roughnessFactor=0.7, doubleSided=True
        )
        if name.startswith("hand"):
            # Only normals that have been computed are written. Without them, faces are flat.
            mesh.vertex_normals = mesh.vertex_normals
        scene.add_geometry(mesh, name, name)
    return bytes(trimesh.exchange.gltf.export_glb(scene))


def obj_files(take: Take, name: str) -> dict[str, bytes]:
    """Return the files by name: any textures and their materials, and last the OBJ itself."""
    stem = _one_word(name.rpartition(".")[0])
    scene = trimesh.Scene()
    for label, body in _bodies(take).items():
        mesh = _mesh(body)
        if body.texture is not None:
            mesh.visual.material = trimesh.visual.material.SimpleMaterial(
                Image.fromarray(body.texture), diffuse=(255, 255, 255), name=f"{stem}_{label}"
            )
        mesh.metadata["name"] = label
        scene.add_geometry(mesh, label, label)
    text, beside = trimesh.exchange.obj.export_obj(
        scene, include_normals=False, return_texture=True, mtl_name=f"{stem}.mtl", header=None
    )
    return {**beside, name: text.encode()}


def _bodies(take: Take) -> dict[str, Body]:
    shot = take.shots(take.chosen, images=False)[0]
    bodies = {hand.name + "_skeleton" * (not hand.mesh): hand.body for hand in shot.hands}
    for item in shot.items:
        if item.mesh:
            # The whole texture, and not the small one that pictures use.
            bodies[item.name] = replace(object_body(item.mesh), vertices=item.body.vertices)
        else:
            bodies[f"{item.name}_axes"] = item.body
    if not bodies:
        raise HgnError(f"{take.key} has no labelled hand or object. Choose another key.")
    return {_one_word(name): body for name, body in bodies.items()}


def _one_word(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _mesh(body: Body) -> Any:
    vertices = body.vertices * Y_UP_FROM_CAMERA
    faces = body.faces
    if body.texture is None or body.uv is None:
        whole = np.isfinite(vertices).all(axis=1)[faces].all(axis=1)
        colours = np.broadcast_to(body.colours, vertices.shape).astype(np.uint8)
        return trimesh.Trimesh(
            np.nan_to_num(vertices), faces[whole], vertex_colors=colours, process=False
        )
    # These formats' readers expect one texture coordinate for each vertex, so seams are split.
    uv_faces = faces if body.uv_faces is None else body.uv_faces
    faces, of_vertex, of_uv = trimesh.visual.texture.unmerge_faces(faces, uv_faces)
    visual = trimesh.visual.TextureVisuals(body.uv[of_uv])
    return trimesh.Trimesh(vertices[of_vertex], faces, visual=visual, process=False)
