"""Steps of a `datasets` stream that would spoil its batches with no error."""

from collections.abc import Iterator, Sequence
from typing import Any

lazy from datasets import iterable_dataset as kinds
lazy from datasets.iterable_dataset import BufferShuffledExamplesIterable as Shuffle

from hograspnet_io.errors import HgnError


def require_sound(stream: Any, images: Sequence[str], shuffle: bool, is_shared: bool) -> None:
    """`is_shared` says that ranks or workers each get some of the files."""
    if stream._distributed:
        raise HgnError(
            "StreamLoader shares the files among ranks. Leave out split_dataset_by_node."
        )
    if shuffle and is_shuffled(stream):
        raise HgnError("Leave out the stream's own shuffle(): shuffle=True takes its place.")
    for step in _steps(stream._ex_iterable):
        features = step.features or {}
        if not step.iter_arrow and any(getattr(features.get(n), "decode", False) for n in images):
            raise HgnError(
                "filter, map and changing columns decode a stream's images, and `datasets` would "
                "compress them again with loss. Call decode(False) first, or use fields= here and "
                "filters= in load_dataset."
            )
        if isinstance(step, kinds.TakeExamplesIterable | kinds.SkipExamplesIterable) and (
            shuffle or is_shared or _follows_a_shuffle(step)
        ):
            raise HgnError(
                "take() and skip() choose other rows once files are shuffled or shared out, so "
                "held-out rows would be trained on. Use the val split, filters= or batches=."
            )


def is_shuffled(stream: Any) -> bool:
    return _follows_a_shuffle(stream._ex_iterable)


def _follows_a_shuffle(last: Any) -> bool:
    return any(isinstance(step, Shuffle) for step in _steps(last))


def _steps(last: Any) -> Iterator[Any]:
    yield last
    earlier = [last.ex_iterable] if hasattr(last, "ex_iterable") else []
    for each in getattr(last, "ex_iterables", earlier):
        yield from _steps(each)
