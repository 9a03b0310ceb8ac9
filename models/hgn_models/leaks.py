"""Finding test rows that a model has seen."""

import pyarrow as pa

from hograspnet_io.errors import HgnError


def leak(trained: pa.Table, tested: pa.Table, sees_pixels: bool) -> str:
    """Say how two tables of keys overlap, or nothing if they do not."""
    if len(seen := tested.join(trained, ["dataset", "key"], join_type="left semi")):
        what = "were trained on"
    elif not sees_pixels and len(
        seen := tested.join(trained, ["dataset", "sequence", "frame"], join_type="left semi")
    ):
        what = "are instants trained on from other cameras, which is all one to a model of labels"
    else:
        return ""
    example = seen["key"].sort()[0]
    return f"{len(seen):,} of the {len(tested):,} rows to test {what}, such as {example}"


def refuse(found: str) -> None:
    if found:
        raise HgnError(f"{found}. Choose another protocol or split, or add --allow-leak.")
