"""Converting the meshes that a store does not have yet."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from hgn_converters.interface import MESH, Converter
from hgn_converters.pipeline.members import Member, Origins, read_members
from hgn_converters.pipeline.plan import Plan, changed_error
from hgn_schemas.manifest import Fault, MeshEntry
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.store.meshes import Mesh, write_meshes


@dataclass(frozen=True)
class MeshTask:
    """`members` holds each object's files by their role."""

    converter: Converter
    origins: Origins
    members: Mapping[str, Mapping[str, Member]]

    @classmethod
    def of(cls, converter: Converter, plan: Plan) -> "MeshTask":
        disputed = {fault.key.rpartition("/")[0] for fault in plan.faults if fault.kind == MESH}
        members: dict[str, dict[str, Member]] = defaultdict(dict)
        for key, member in sorted(plan.supplied[MESH].items()):
            name, _, role = key.rpartition("/")
            if name not in disputed:
                members[name][role] = member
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
                    yield self.converter.read_mesh(name, files), digest
                elif stored[name].source_sha256 != digest:
                    raise changed_error([blamed], self.origins)
            except DamagedMemberError as error:
                faults.append(blamed.fault(self.origins, error, name))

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
