"""Which columns a part's files have."""

from collections.abc import Mapping, Sequence

import msgspec

from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import DIMENSIONS, FIELDS, Field
from hograspnet_io.hub.features import Column
from hograspnet_io.hub.layout import UNCUT
from hograspnet_io.store.frames import box_fields, presence_field, split_field

Shapes = Mapping[str, tuple[int, ...]]


def frame_fields(
    info: DatasetInfo, fields: Mapping[str, Field], names: Sequence[str]
) -> list[Field]:
    """Declare the columns of a frames table."""
    known = [*fields.values(), *map(split_field, info.protocols)]
    for stream in info.streams:
        known += box_fields(stream)
        flags = (name for name in names if name.startswith(f"has_{stream.name}_"))
        known += (presence_field(stream.name, flag[len(stream.name) + 5 :]) for flag in flags)
    by_name = {field.name: field for field in known if field.storage == "column"}
    return [by_name[name] for name in names if name in by_name]


def label_columns(
    info: DatasetInfo,
    fields: Mapping[str, Field],
    frames: Sequence[str],
    shapes: Shapes,
    stream: str | None,
) -> list[Column]:
    """All that the way back needs: cutting and pasting back would round a label's pixels."""
    columns = [Column.of(field, info) for field in frame_fields(info, fields, frames)]
    columns += _arrays(info, fields, shapes, ["image_box"] * bool(stream))
    if any(each.within for each in info.streams if each.name == stream):
        columns += (
            Column(_uncut(fields[name]), shape)
            for name, shape in shapes.items()
            if fields[name].frame == "image"
        )
    return columns


def image_columns(
    info: DatasetInfo,
    fields: Mapping[str, Field],
    frames: Sequence[str],
    shapes: Shapes,
    images: Sequence[str],
) -> list[Column]:
    """Leave out what concerns other streams, so that adding one changes none of these files."""
    splits = {split_field(protocol).name for protocol in info.protocols}
    scalars = frame_fields(info, fields, [n for n in frames if n in fields or n in splits])
    key, *others = (Column.of(field, info) for field in scalars)
    has_masks = any(fields[name].storage == "mask" for name in images)
    arrays = _arrays(info, fields, shapes, ["image_box", *["mask_box"] * has_masks])
    return [key, *(Column(fields[name]) for name in images), *others, *arrays]


def _arrays(
    info: DatasetInfo, fields: Mapping[str, Field], shapes: Shapes, boxes: Sequence[str]
) -> list[Column]:
    arrays = [Column.of(fields[name], info, shape) for name, shape in shapes.items()]
    return arrays + [Column(FIELDS[name], (DIMENSIONS["box"],)) for name in boxes]


def _uncut(field: Field) -> Field:
    description = f"`{field.name}` in the pixels of the full frame."
    return msgspec.structs.replace(
        field, name=UNCUT + field.name, frame="full frame", description=description
    )
