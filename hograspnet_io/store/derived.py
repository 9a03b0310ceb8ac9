"""Derived label groups never outlive what they were computed from."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec

from hgn_schemas.manifest import Derivation, LabelGroup, Manifest, Part

MESH = "mesh:"


def derivations(part: Part) -> dict[str, Derivation]:
    return {each.what: each for group in part.labels if (each := group.derivation)}


def own_groups(part: Part) -> tuple[LabelGroup, ...]:
    """Return the groups that hold the source's labels."""
    return tuple(group for group in part.labels if not group.derivation)


def narrowed(records: Iterable[Derivation], kept: Collection[str]) -> tuple[Derivation, ...]:
    """Return the records of a copy that has only the arrays `kept`."""
    return tuple(
        msgspec.structs.replace(each, outputs=outputs)
        for each in records
        if (outputs := tuple(name for name in each.outputs if name in kept))
    )


def inputs_digest(manifest: Manifest, part: Part, inputs: Sequence[str]) -> str:
    """An input that is absent counts too, so that its arrival is a change."""
    lines = [part.keys_sha256]
    for name in inputs:
        lines.append(" ".join([name, *_digests(manifest, part, name)]))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def without_stale(before: Manifest, after: Manifest) -> Manifest:
    """Drop the groups whose inputs changed. One with no digest yet is given the present one."""
    parts = tuple(_renewed(after, part) for part in after.parts)
    held = {name for part in parts for group in part.labels for name in group.arrays}
    gone = {
        name
        for part in (*before.parts, *after.parts)
        for each in derivations(part).values()
        for name in each.outputs
    }
    fields = {name: f for name, f in after.fields.items() if name in held or name not in gone}
    return msgspec.structs.replace(after, parts=parts, fields=fields)


def _renewed(manifest: Manifest, part: Part) -> Part:
    groups = []
    for group in part.labels:
        digest = inputs_digest(manifest, part, group.derivation.inputs) if group.derivation else ""
        if group.inputs_sha256 in (digest, ""):
            groups.append(msgspec.structs.replace(group, inputs_sha256=digest))
    is_same = tuple(groups) == part.labels
    return part if is_same else msgspec.structs.replace(part, labels=tuple(groups))


def _digests(manifest: Manifest, part: Part, name: str) -> Iterator[str]:
    if name.startswith(MESH) and (mesh := manifest.objects.get(name.removeprefix(MESH))):
        yield mesh.source_sha256
    yield from (g.arrays[name].shard.sha256 for g in part.labels if name in g.arrays)
    yield from (column.index.sha256 for column in part.images if column.field == name)
