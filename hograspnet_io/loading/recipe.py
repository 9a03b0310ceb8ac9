"""What a user asks of `to_torch`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, Self, TypedDict, get_args

from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location, local_path

Around = Literal["hand", "hand_object"]
Normalize = Literal["unit", "imagenet"]
Transform = Callable[[dict[str, Any]], dict[str, Any]]

DEFAULT_PADDING = 1.5
DEFAULT_ROOM = 1.25

_PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")


@dataclass(frozen=True, kw_only=True)
class Augment:
    """Random changes, each drawn uniformly. Labels move with the pixels.

    Attributes:
        rotation_degrees: the largest turn about the optical axis, either way.
        scale: the largest change of the crop's side, as a share of it.
        shift: the largest move of the crop's centre along each axis, as a share of its side.
        flip: the chance of a left-right mirror, which turns right hands into left ones.
        colour: the largest change of brightness, contrast and saturation, as a share.
        background: the chance of replacing everything outside the hand and object masks.
        backgrounds: a folder of pictures, or their paths. By default, random blots of colour.
    """

    rotation_degrees: float = 30
    scale: float = 0.15
    shift: float = 0.05
    flip: float = 0
    colour: float = 0.2
    background: float = 0
    backgrounds: Location | Sequence[Location] = ()

    def __post_init__(self) -> None:
        limits = {"rotation_degrees": 180, "scale": 0.9, "shift": 1, "flip": 1, "colour": 1}
        for name, most in (limits | {"background": 1}).items():
            if not (isinstance(value := getattr(self, name), Real) and 0 <= float(value) <= most):
                raise HgnError(f"{name} must be one number from 0 to {most}, not {value}.")
        if self.backgrounds and not self.background:
            raise HgnError("backgrounds are used only with a chance, such as background=0.5.")
        object.__setattr__(self, "backgrounds", _pictures(self.backgrounds))

    @property
    def room(self) -> float:
        """The side of the region that holds every crop but for its corners, over a plain one's."""
        return 1 + self.scale + 2 * self.shift


def _pictures(given: Location | Sequence[Location]) -> tuple[str, ...]:
    if not isinstance(given, str | os.PathLike):
        paths = tuple(map(local_path, given))
        if absent := [path for path in paths if not os.path.isfile(path)]:
            raise HgnError(f"{absent[0]}: no such picture. Take it out of the backgrounds.")
        return paths
    found = [
        os.path.join(folder, name)
        for folder, _, names in os.walk(local_path(given))
        for name in names
        if name.lower().endswith(_PICTURES) and not name.startswith(".")
    ]
    if not found:
        raise HgnError(f"{given}: not a folder with pictures in it ({', '.join(_PICTURES)}).")
    return tuple(sorted(found))


class Options(TypedDict, total=False):
    """The keyword arguments of `to_torch`, as `Recipe` describes them."""

    around: Around
    padding: float
    augment: bool | Augment
    points: int
    normalize: Normalize
    cache: bool
    transform: Transform


@dataclass(frozen=True)
class Recipe:
    """How rows become samples.

    Attributes:
        crop: the side of a square crop, in pixels. None keeps the whole image.
        around: what the crop and the point cloud hold.
        padding: the crop's side over that of the tightest square.
        points: the size of a point cloud taken from depth and masks, or 0 for none.
        normalize: makes colour float32, from 0 to 1 or with ImageNet's mean and deviation.
        cache: read the images that `hgn derive STORE crops` made, not the originals.
        transform: makes the batch to return of one of NumPy arrays, before datasets are mixed.
    """

    crop: int | None = None
    around: Around = "hand"
    padding: float = DEFAULT_PADDING
    augment: Augment | None = None
    points: int = 0
    normalize: Normalize | None = None
    cache: bool = False
    transform: Transform | None = None

    @classmethod
    def of(cls, crop: int | None, options: Options) -> Self:
        if unknown := options.keys() - Options.__annotations__.keys():
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"to_torch has no option {min(unknown)!r}. It has crop, {known}.")
        augment = options.get("augment") or None
        return cls(crop, **{**options, "augment": Augment() if augment is True else augment})  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        if self.crop is not None and not (
            isinstance(self.crop, Integral) and 2 <= self.crop <= 8192
        ):
            raise HgnError(f"crop is a side in pixels, from 2 to 8192, not {self.crop!r}.")
        for name, allowed in (
            ("around", get_args(Around)),
            ("normalize", (None, *get_args(Normalize))),
        ):
            if getattr(self, name) not in allowed:
                raise HgnError(f"{name} is one of {allowed}, not {getattr(self, name)!r}.")
        if not 0 < self.padding <= 100:
            raise HgnError(f"padding must be above 0 and at most 100, not {self.padding}.")
        if self.points is True or not isinstance(self.points, Integral) or self.points < 0:
            raise HgnError(f"points is a number of points, such as 1024, not {self.points!r}.")
        if not isinstance(self.augment, Augment | None):
            raise HgnError("augment is True, False or an Augment(...).")
        if self.cache and not self.crop:
            raise HgnError("The cache holds crops, so cache=True needs crop=.")

    @property
    def warps(self) -> bool:
        return bool(self.crop or self.augment)
