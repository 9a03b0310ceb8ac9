"""Rows whose image is a file that other rows use too, or a frame of a video."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import groupby

from msgspec.structs import replace

from hgn_converters.decoding.video import count_frames, jpeg_frames
from hgn_converters.pipeline.members import Member, Origins, read_members
from hgn_converters.pipeline.plan import Plan
from hgn_converters.takes import TakeConverter
from hgn_schemas.manifest import Fault
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.workers import Workers


def link_images(
    converter: TakeConverter, plan: Plan, keys: Collection[str], workers: Workers
) -> list[Fault]:
    """List each supplied image under the keys of its rows. Return the faults of the videos."""
    faults = []
    for kind in converter.image_kinds:
        files = plan.supplied[kind]
        videos = [each for each in files.values() if each.entry.path.lower().endswith(".mp4")]
        for video, probed in zip(
            videos, workers.map(partial(_probe, plan.origins), videos), strict=True
        ):
            if isinstance(probed, str):
                faults.append(video.fault(plan.origins, probed))
                del files[video.key]
            else:
                video.entry.crc32, video.frames = probed
                plan.videos.add(video.key)
        linked, used = {}, set()
        for key in keys if files else ():
            view, _, frame = key.rpartition("/")
            if member := files.get(converter.image_of(kind, key)):
                linked[key] = member if member.key == key else replace(member, key=key)
            elif (member := files.get(view)) and int(frame) < member.frames:
                linked[key] = replace(member, key=key, frame=int(frame))
            used.add(member and member.key)
        plan.supplied[kind] = {name: files[name] for name in files if name not in used} | linked
    return faults


def _probe(origins: Origins, video: Member) -> tuple[int, int] | str:
    (data,) = read_members(origins, [video])
    try:
        if isinstance(data, DamagedMemberError):
            raise data
        return video.crc32_of(data), count_frames(data)
    except DamagedMemberError as error:
        return str(error)


def read_images(
    origins: Origins, members: Sequence[Member]
) -> Iterator[bytes | DamagedMemberError]:
    """Read members as `read_members` does, with a JPEG for each frame of a video.

    Neighbours that share a file get the same object.
    """
    for video, run in groupby(members, lambda each: each.frames and _file_of(each)):
        own = list(run)
        if not video:
            files = [list(rows) for _, rows in groupby(own, _file_of)]
            contents = read_members(origins, [rows[0] for rows in files])
            for rows, data in zip(files, contents, strict=True):
                yield from [data] * len(rows)
        elif isinstance(data := next(read_members(origins, own[:1])), DamagedMemberError):
            yield from [data] * len(own)
        else:
            yield from jpeg_frames(data, [member.frame for member in own])


def _file_of(member: Member) -> tuple[int, str]:
    return member.origin, member.entry.path
