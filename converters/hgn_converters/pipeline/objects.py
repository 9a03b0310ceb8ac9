"""Converting the meshes that a store does not have yet."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from hgn_converters.interface import MESH, SCALE_MARK, Converter
from hgn_converters.pipeline.members import Member, Origins, read_members
from hgn_converters.pipeline.plan import Plan, changed_error
from hgn_converters.takes.take import as_damage
from hgn_schemas.manifest import Fault, MeshEntry
from hograspnet_io.errors import DamagedMemberError, HgnError
from hograspnet_io.store.meshes import Mesh, write_meshes


@dataclass(frozen=True)
class MeshTask:
    """`members` holds each object's files by their role."""

    converter: Converter
    origins: Origins
    members: Mapping[str, Mapping[str, Member]]

    @classmethod
    def of(cls, converter: Converter, plan: Plan, objects: Iterable[str]) -> MeshTask:
        """`objects` are the names that the rows use."""
        disputed = {fault.key.rpartition("/")[0] for fault in plan.faults if fault.kind == MESH}
        members: dict[str, dict[str, Member]] = defaultdict(dict)
        for key, member in sorted(plan.supplied[MESH].items()):
            name, _, role = key.rpartition("/")
            if name not in disputed:
                members[name][role] = member
        if converter.scales_meshes:
            files = {name: members.get(name.partition(SCALE_MARK)[0]) for name in sorted(objects)}
            members = {name: own for name, own in files.items() if own}
        return cls(converter, plan.origins, members)

    def main_member(self, name: str) -> Member:
        """Pick the file to name when a mesh as a whole is at fault."""
        return self.members[name].get("obj") or next(iter(self.members[name].values()))

    def meshes(
        self, faults: list[Fault], stored: Mapping[str, MeshEntry]
    ) -> Iterator[tuple[Mesh, str]]:
        """Yield each sound mesh that is not stored, with a digest of its files."""
        for name, by_role in self.members.items():
            members = list(by_role.values())
            blamed = self.main_member(name)
            files = {}
            try:
                for (role, member), data in zip(
                    by_role.items(), read_members(self.origins, members), strict=True
                ):
                    if isinstance(data, DamagedMemberError):
                        blamed = member
                        raise data
                    files[role] = data
                digest = hashlib.sha256(b"".join(files.values())).hexdigest()
                if name not in stored:
                    yield self._read(name, files), digest
                elif stored[name].source_sha256 != digest:
                    raise changed_error([blamed], self.origins)
            except DamagedMemberError as error:
                faults.append(blamed.fault(self.origins, error, name))

    def _read(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        with as_damage():
            mesh = self.converter.read_mesh(name, files)
        if not self.converter.scales_meshes:
            return mesh
        return replace(mesh, vertices=mesh.vertices * float(name.partition(SCALE_MARK)[2]))

    def write(
        self, root: Path, stored: Mapping[str, MeshEntry]
    ) -> tuple[dict[str, MeshEntry], list[Fault]]:
        faults: list[Fault] = []
        digests = {}

        def noted() -> Iterator[Mesh]:
            for mesh, digest in self.meshes(faults, stored):
                digests[mesh.name] = digest
                yield mesh

        meshes = noted()
        if (first := next(meshes, None)) is None:
            return {}, faults
        file = write_meshes(root, chain([first], meshes))
        entries = {
            name: MeshEntry(file, n, digest) for n, (name, digest) in enumerate(digests.items())
        }
        return entries, faults


def with_objects(known: Mapping[int, str], more: Mapping[int, str]) -> dict[int, str]:
    for number, name in more.items():
        if known.get(number, name) != name:
            raise HgnError(
                f"The objects {known[number]} and {name} would both be number {number}, so nothing "
                "was committed. Convert their rows into separate stores."
            )
    return {**known, **more}
