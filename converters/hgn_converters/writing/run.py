"""`write`: spool, and then convert."""

import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

import msgspec

from hgn_converters.archives.source import Source
from hgn_converters.interface import MESH, Row
from hgn_converters.pipeline.commit import format_held, require_format
from hgn_converters.pipeline.plan import ChangedSourceError
from hgn_converters.pipeline.report import Report
from hgn_converters.pipeline.run import Run
from hgn_converters.pipeline.selection import Selection
from hgn_converters.takes import declared
from hgn_converters.writing.converter import Spooled
from hgn_converters.writing.spool import add_member, members_of, packed
from hgn_schemas.dataset import DatasetInfo, Stream
from hgn_schemas.fields import FIELDS, Field
from hgn_schemas.manifest import Manifest
from hograspnet_io.cli.output import first_lines
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location
from hograspnet_io.progress import Progress
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.manifest_file import read_manifest
from hograspnet_io.store.meshes import Mesh
from hograspnet_io.store.reader import Store
from hograspnet_io.store.writer import StoreWriter, is_vacant, writable_root
from hograspnet_io.workers import Workers

FORMAT = "written"


def write(
    store: Location,
    rows: Iterable[Row],
    info: DatasetInfo,
    *,
    meshes: Iterable[Mesh] = (),
    fields: Iterable[Field] = (),
    replace: bool = False,
    workers: int = 1,
    progress: bool = False,
) -> Report:
    """Make a store of one's own rows, or add them to one that this function made.

    Args:
        rows: each has a `key` and any fields, in the store's units. `split_<protocol>` assigns it,
            and `object_names` names the objects of `camera_from_object`.
        info: the title, terms and protocols, which must be those of an existing store.
        fields: the declarations of fields that are not standard.
        replace: let rows, images and meshes differ from those stored under the same names.

    Raises:
        HgnError: a row cannot be stored as it is. No subject with such a row is changed.
    """
    root = writable_root(store)
    info = msgspec.structs.replace(info, streams=info.streams or (Stream("full"),))
    held = Manifest(converter=FORMAT) if is_vacant(root) else read_manifest(StoreFiles(root))
    require_format(root, format_held(held), FORMAT)
    if held.dataset and msgspec.structs.replace(held.dataset, objects=info.objects) != info:
        raise HgnError(
            f"{root} holds {held.dataset.title} under another `info`. Give the same one."
        )
    known = FIELDS | {field.name: field for field in fields} | held.fields
    names = set(held.fields)
    stored = Store(StoreFiles(root), held).parts
    part_of_key = {key: p.entry.name for p in stored for key in p.column("key").to_pylist()}
    root.parent.mkdir(parents=True, exist_ok=True)
    with (
        Workers(workers) as pool,
        tempfile.TemporaryDirectory(prefix=f".{root.name}-", dir=root.parent) as folder,
    ):
        with tarfile.open(spool := Path(folder, "rows.tar"), "w") as archive:
            for row in rows:
                for part, kind, key, data in members_of(row, known, info.protocols):
                    if (first := part_of_key.setdefault(key, part)) != part:
                        raise HgnError(
                            f"{key}: a row of {first} has this key. Nothing was written."
                        )
                    add_member(archive, part, kind, key, data)
                names.update(row)
            for mesh in meshes:
                if not isinstance(mesh, Mesh):
                    raise HgnError(f"`meshes` must be a list of {Mesh.__module__}.Mesh.")
                add_member(archive, "", MESH, f"{mesh.name}/mesh", packed(vars(mesh)))
        used = [field for name, field in known.items() if name in names]
        labels = [field for field in used if not field.is_image]
        standard = " ".join(field.name for field in labels if field.name in FIELDS)
        own = (field for field in labels if field.name not in FIELDS)
        converter = Spooled(info, declared(standard, *own), [f for f in used if f.is_image])
        with StoreWriter(root, create_for=FORMAT) as writer:
            shown = Progress(progress)
            run = Run(FORMAT, converter, Selection(), False, replace, writer, pool, shown)
            try:
                report = run.convert([Source.at(spool)], {})
            except ChangedSourceError as error:
                raise HgnError(
                    f"{error.key} differs from what {root} holds. To take the new content, pass "
                    "replace=True. The store is unchanged."
                ) from None
    if report.faults:
        causes = first_lines(f"{fault.key}: {fault.cause}" for fault in report.faults)
        raise HgnError(f"Some rows cannot be stored, so their subjects were not written:\n{causes}")
    return report
