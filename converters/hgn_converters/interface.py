"""What a converter supplies. Archives, workers, resuming and writing are the pipeline's job."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from hgn_converters.decoding.images import checked_colour, decode_plane
from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import FIELDS, Field
from hograspnet_io.splits.assignment import Codes
from hograspnet_io.store.image_codecs import EncodedImage
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

LABELS = "labels"
CONTEXT = "context"
MESH = "mesh"
SCALE_MARK = "@"

SIZE_LIMITS = {LABELS: 4 << 20, CONTEXT: 4 << 20, MESH: 512 << 20}
IMAGE_SIZE_LIMIT = 64 << 20

Size = tuple[int, int] | None
Row = Mapping[str, Any]
Images = Mapping[str, EncodedImage | Array]


def standard_fields(names: str) -> tuple[Field, ...]:
    """Look up declared fields by their names, separated by spaces."""
    return tuple(FIELDS[name] for name in names.split())


def scaled_name(mesh: str, scale: float) -> str:
    """Name the object that is a mesh times a scale, for a converter with `scales_meshes`."""
    return f"{mesh}{SCALE_MARK}{scale:.7g}"


class Claim(NamedTuple):
    """What a source file is.

    Attributes:
        kind: `LABELS`, `CONTEXT`, `MESH`, or a name in `Converter.image_kinds`.
        key: the row's key. For context, the take that it describes, or with no part any name.
            For a mesh, the object's name, a slash, and the file's role.
        part: the part that holds the row, or empty for files that all parts share.
        telling: no other dataset names a file so.
    """

    kind: str
    key: str
    part: str = ""
    telling: bool = True


class About(NamedTuple):
    """What `hgn formats` says of a format.

    Attributes:
        files: those to give to `hgn convert`.
        checked: the real files that the converter has met, if any.
        left_out: what the download has and the store has not, and why.
    """

    url: str
    files: str
    checked: str = ""
    left_out: str = ""


class ImageKind(NamedTuple):
    """A kind of file that gives images. `needs` names the columns that reading it takes."""

    stream: str
    fields: tuple[Field, ...]
    needs: tuple[str, ...] = ()


@dataclass
class Labels:
    """The sound rows among some label files, in the order given.

    Attributes:
        columns: values of the frames table, which must include `key`.
        arrays: each with a leading row axis.
        origins: (rows, 2) place of each cut stream in the full frame; NaN where it is unknown.
        faults: why each other row was refused, by its key.
        notes: how many rows needed each allowance.
        subjects: what the labels say of each subject.
        editions: those that the files belong to.
        lacks_context: fields are missing because shared files were not supplied.
        splits: each protocol's codes or why there are none, where the labels decide that.
        objects: names of object ids that `describe` does not list.
    """

    columns: dict[str, Sequence[Any]] = field(default_factory=lambda: {"key": []})
    arrays: dict[str, Array] = field(default_factory=dict)
    origins: dict[str, Array] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    notes: Counter[str] = field(default_factory=Counter)
    subjects: dict[str, dict[str, Any]] = field(default_factory=dict)
    editions: set[str] = field(default_factory=lambda: {""})
    lacks_context: bool = False
    splits: dict[str, Codes | str] = field(default_factory=dict)
    objects: dict[int, str] = field(default_factory=dict)


class Converter(ABC):
    """One source format. Register a subclass under the entry point group `hgn.converters`.

    Methods that read a file raise `DamagedMemberError` with the cause; the pipeline adds the
    archive and member. Instances are sent to workers, so they hold no state.
    """

    label_fields: ClassVar[tuple[Field, ...]]
    image_kinds: ClassVar[Mapping[str, ImageKind]] = {}
    # If so, an image with no label file is a fault. Otherwise it is counted and left out.
    labels_every_image: ClassVar[bool] = False
    # If so, a row is a fault when it lacks a kind of image that its neighbours have.
    pictures_every_row: ClassVar[bool] = True
    # If so, replacing a shared file outdates the labels that were converted with the old one.
    labels_use_shared_context: ClassVar[bool] = False
    about: ClassVar[About] = About("", "")
    part_noun: ClassVar[str] = "subject"
    # By kind, where the usual limit on a file's bytes is too low.
    size_limits: ClassVar[Mapping[str, int]] = {}
    # If so, two of its archives hold the same files, and may be unpacked side by side.
    repeats_files: ClassVar[bool] = False
    # If so, the zips within a zip are read too.
    nests_zips: ClassVar[bool] = False
    # If so, rows name objects as `<mesh>@<scale>`, and only those meshes are converted.
    scales_meshes: ClassVar[bool] = False

    @abstractmethod
    def describe(self, edition: str = "") -> DatasetInfo:
        """Give the dataset's terms and conventions. List first the stream to prefer."""

    @abstractmethod
    def claim(self, path: str) -> Claim | None:
        """Recognise a file by the end of its path, which may begin with any folders."""

    @abstractmethod
    def read_labels(self, files: Iterable[tuple[str, bytes]], context: Mapping[str, Any]) -> Labels:
        """Read the (key, content) of whole takes, given their context and the shared context."""

    @abstractmethod
    def splits(self, keys: Sequence[str], takes: Collection[str]) -> dict[str, Codes | str]:
        """Assign one part's rows under each protocol, or say why that cannot be done.

        `takes` has every take that the source names in this part, skipped ones too.
        """

    def claims(self, path: str) -> Sequence[Claim]:
        """List every use of a file, where one may have several."""
        claim = self.claim(path)
        return (claim,) if claim else ()

    def size_limit(self, kind: str) -> int:
        return self.size_limits.get(kind) or SIZE_LIMITS.get(kind, IMAGE_SIZE_LIMIT)

    def take_of(self, key: str) -> str:
        return key.rsplit("/", 2)[0]

    def path_of(self, kind: str, key: str) -> str:
        """Say where a row's image should be, for the message when it is not."""
        return f"{kind} of {key}"

    def part_of_archive(self, name: str) -> str | None:
        """Name the only part that an archive with this file name should hold."""
        return None

    def kinds_of_archive(self, name: str) -> tuple[str, ...]:
        """Name the kinds of file that an archive with this name should hold, if it tells."""
        return ()

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        """Return each field of the kind: colour still encoded, depth and masks as pixels."""
        (image,) = self.image_kinds[kind].fields
        if image.storage == "colour":
            return {image.name: checked_colour(data, size)}
        return {image.name: decode_plane(data, size, image.dtype)}

    def condensed(self, key: str, data: bytes) -> bytes:
        """Reduce a large shared file to what the store should keep and `read_context` gets."""
        return data

    def read_context(self, key: str, data: bytes) -> Any:
        return data

    def subjects(self, context: Mapping[str, Any]) -> Mapping[str, Row]:
        """Return what the shared context says of each subject. It overrides the labels."""
        return {}

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        """Build an object from its files, by role. Needed only if `claim` gives `MESH`."""
        raise NotImplementedError
