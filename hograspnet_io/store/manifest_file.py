"""Reading and writing `manifest.json`, whose first line is the checksum of the rest."""

import hashlib
import re
from collections.abc import Mapping

import msgspec

from hgn_schemas.fields import FIELDS, Field
from hgn_schemas.manifest import FORMAT_VERSION, Manifest
from hograspnet_io.errors import HgnError, NotAStoreError
from hograspnet_io.store.files import StoreFiles

MANIFEST = "manifest.json"


def encode_manifest(manifest: Manifest) -> bytes:
    body = msgspec.json.format(msgspec.json.encode(manifest), indent=1).removeprefix(b"{\n") + b"\n"
    return _checksum_line(body) + body


def read_manifest(files: StoreFiles) -> Manifest:
    name = f"{files.name}/{MANIFEST}"
    try:
        data = files.read_unchecked(MANIFEST)
    except FileNotFoundError, NotADirectoryError:
        raise NotAStoreError(
            f"{files.name}: not a store, for it has no {MANIFEST}. "
            "Give the folder that `hgn convert -o` wrote."
        ) from None
    if not data.startswith(b'{"sha256": ') and b'"hgn-store"' not in data[:200]:
        raise NotAStoreError(f"{name}: another program wrote this, so the folder is not a store.")
    version = re.search(rb'"format_version": ?(\d{1,9})', data[:200])
    if version and int(version[1]) > FORMAT_VERSION:
        raise HgnError(
            f"{name}: the store has format version {int(version[1])}, and this release reads up "
            f"to {FORMAT_VERSION}. Upgrade hograspnet-io."
        )
    remedy = "Restore it from a copy, or convert the sources again into a new folder."
    if not data.startswith(_checksum_line(data.partition(b"\n")[2])):
        raise HgnError(f"{name}: its checksum is wrong, so it was damaged or edited. {remedy}")
    try:
        return msgspec.json.decode(data, type=Manifest)
    except msgspec.DecodeError as error:
        raise HgnError(f"{name}: not a valid manifest ({error}). {remedy}") from None


def _checksum_line(body: bytes) -> bytes:
    return b'{"sha256": "%s",\n' % hashlib.sha256(body).hexdigest().encode()


def fields_with(current: Manifest, added: Mapping[str, Field]) -> dict[str, Field]:
    """The standard fields come first, in their own order."""
    fields = {**current.fields, **added}
    return {name: fields[name] for name in dict.fromkeys([*FIELDS, *fields]) if name in fields}
