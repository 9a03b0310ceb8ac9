"""Reading many byte ranges of one remote file in few requests."""

from collections.abc import Sequence
from typing import Any

# Below this gap, moving the unwanted bytes costs less than another request's latency.
MERGE_GAP = 256 << 10
MAX_REQUEST = 16 << 20


def read_remote_ranges(fs: Any, path: str, ranges: Sequence[tuple[int, int]]) -> list[memoryview]:
    """Return the bytes of each (offset, length), in order. A file that ends early gives fewer.

    `fs` is what `locations.resolve` returns, which retries and raises.
    """
    starts: list[int] = []
    ends: list[int] = []
    request_of = [0] * len(ranges)
    for position in sorted(range(len(ranges)), key=ranges.__getitem__):
        offset, length = ranges[position]
        if not starts or offset - ends[-1] > MERGE_GAP or offset - starts[-1] > MAX_REQUEST:
            starts.append(offset)
            ends.append(offset)
        ends[-1] = max(ends[-1], offset + length)
        request_of[position] = len(starts) - 1
    replies = fs.cat_ranges([path] * len(starts), starts, ends)
    return [
        memoryview(replies[request])[offset - starts[request] :][:length]
        for request, (offset, length) in zip(request_of, ranges, strict=True)
    ]
