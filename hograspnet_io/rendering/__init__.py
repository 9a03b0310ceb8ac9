"""Depth, masks and shaded colour of triangle meshes, with no GPU, display or GL."""

from hograspnet_io.rendering.lens import Lens
from hograspnet_io.rendering.renderer import render
from hograspnet_io.rendering.scene import Body, Light, Rendering

__all__ = ["Body", "Lens", "Light", "Rendering", "render"]
