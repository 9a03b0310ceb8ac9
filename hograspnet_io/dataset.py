"""The view of a store that `hgn.open` returns."""

import dataclasses
import operator
import warnings
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from typing import Any, Self, SupportsIndex, Unpack, overload

import numpy as np
import pyarrow as pa
lazy import xarray

from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import DERIVED_BY, FIELDS, Field
from hgn_schemas.manifest import Fault
from hograspnet_io.errors import HgnError
from hograspnet_io.filters import matching_rows, ycb_names
from hograspnet_io.samples import Sample, Samples
from hograspnet_io.splits.membership import split_mask
from hograspnet_io.store.labels import Array, Rows
from hograspnet_io.store.meshes import Mesh
from hograspnet_io.store.reader import Store
lazy from hograspnet_io.grasping.holds import holds_of
lazy from hograspnet_io.lazy.arrays import to_xarray
lazy from hograspnet_io.lazy.frames import to_dask_frame
lazy from hograspnet_io.loading.recipe import Options, Recipe
lazy from hograspnet_io.row_groups import RowGroups, across_time, across_views
lazy from hograspnet_io.torch.dataset import TorchDataset

RowName = SupportsIndex | str
RowNames = Iterable[RowName] | RowName | slice


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Some rows and fields of a store. `split`, `where`, `select` and `stream` give new views.

    A view keeps to the store as it was when opened, and its rows stay in the store's order.
    """

    samples: Samples
    store_rows: Rows
    selection: tuple[str, ...] | None = None

    @classmethod
    def of(cls, store: Store) -> Self:
        title = store.info.title
        if store.manifest.unfinished:
            warnings.warn(
                f"{store.files.name}: converting {', '.join(store.manifest.unfinished)} of {title} "
                "failed, so that data is not in the store. `hgn info` says why.",
                stacklevel=3,
            )
        rows = np.arange(len(store), dtype=np.uint32)
        return cls(Samples(store, store.manifest.default_stream), rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """One bit for each row of the store says which are in the view."""
        return _unpickle, (self.samples, np.packbits(self._mask), self.selection)

    def split(self, protocol: str, split: str) -> Self:
        """Keep the rows of `train`, `val`, `test` or `trainval` under a protocol."""
        return self._keeping(split_mask(self.store, protocol, split))

    def where(self, **conditions: Any) -> Self:
        """Keep the rows that have the given value, or one of the given values, in every column.

        Beside the columns of `frames`, `has_<field>` and per-slot fields such as `hand_side` and
        `hand_valid` can be tested, and `ycb_name`. A subject can be given by its number.
        """
        view = self
        for name, wanted in conditions.items():
            view = view._keeping(matching_rows(self.samples, name, wanted, view.store_rows))
        return view

    def select(self, *names: str) -> Self:
        """Read these fields and no others. Reading a row that lacks one raises."""
        if not names or not all(isinstance(name, str) for name in names):
            raise HgnError("Give the fields as separate arguments: .select('rgb', 'joints_3d').")
        for name in names:
            self._require_field(name)
        return dataclasses.replace(self, selection=tuple(dict.fromkeys(names)))

    def stream(self, name: str) -> Self:
        """Return images, `intrinsics` and `joints_2d` in the pixels of another stream."""
        known = [stream.name for stream in self.info.streams]
        if name not in known:
            raise HgnError(f"No stream is named {name!r}. Use one of: {', '.join(known)}.")
        view = dataclasses.replace(self, samples=Samples(self.store, name))
        return view.select(*self.selection) if self.selection else view

    def whole(self) -> Self:
        """Return every row and field of the store, in this view's stream."""
        return type(self)(self.samples, np.arange(len(self.store), dtype=np.uint32))

    def __len__(self) -> int:
        return len(self.store_rows)

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._find(key) is not None

    @overload
    def __getitem__(self, row: RowName) -> Sample: ...
    @overload
    def __getitem__(self, row: slice) -> Self: ...
    def __getitem__(self, row: RowName | slice) -> Sample | Self:
        """Read the row at a position or with a key. A slice gives a view."""
        if isinstance(row, slice):
            if (row.step or 1) < 0:
                raise HgnError("A view keeps the store's order. Pass the rows to `read` instead.")
            return dataclasses.replace(self, store_rows=self.store_rows[row])
        return self.samples.one(self._store_row(row), self._names)

    def read(self, rows: RowNames) -> Sample:
        """Read many rows, stacked in the order given. Images of different sizes come as a list."""
        return self.samples.many(self._store_rows(rows).astype(np.int64), self._names)

    def encoded(self, row: RowName, name: str = "rgb") -> bytes:
        """Return a colour image as the bytes of the source's file."""
        self._require_field(name)
        if not self.samples.is_image(name) or self.store.manifest.fields[name].storage != "colour":
            raise HgnError(f"{name!r} is not a colour image.")
        reader, own = self.store.locate(self._store_row(row))
        (image,) = self.samples.of(reader).stored(name, [own])
        if image.corner is not None:
            whole = next(
                each.within for each in self.info.streams if each.name == self.samples.stream
            )
            raise HgnError(f"This image is cut from a larger file: use .stream({whole!r}).")
        return bytes(image.encoded.data)

    def views(self) -> RowGroups:
        """Group the cameras of each instant. `view_valid` marks those that these rows include."""
        return across_views(self)

    def windows(self, length: int, *, step: int = 1, stride: int = 1) -> RowGroups:
        """Group `length` frames of one camera, `step` apart, that are all among these rows.

        Within an unbroken run of frames, a window starts every `stride` frames.
        """
        return across_time(self, length, step, stride)

    def grasps(self) -> Array:
        """Return a NumPy record for each hold among these rows, in the object's frame.

        It needs `hgn derive STORE phase`. docs/deriving.md lists the columns.
        """
        return holds_of(self)

    def to_torch(self, crop: int | None = None, **options: Unpack[Options]) -> TorchDataset:
        """Serve these rows to a `DataLoader`. `hograspnet_io.loading.recipe` has the options."""
        return torch_dataset(self, self.store_rows, crop, options)

    def to_xarray(self, **options: Any) -> xarray.Dataset:
        """Return these rows and fields as lazy Dask arrays."""
        return to_xarray(self, **options)

    def to_dask_frame(self) -> Any:
        """Return `frames` as a lazy Dask DataFrame."""
        return to_dask_frame(self)

    @property
    def frames(self) -> pa.Table:
        """The frames table of these rows, with `has_<image>` columns for the current stream."""
        parts = [part.frames() for part in self.store.parts]
        table = pa.concat_tables(parts, promote_options="default")
        for name in filter(self.samples.is_image, self.store.manifest.fields):
            table = table.append_column(f"has_{name}", pa.array(self.samples.present(name)))
        if len(self) == len(self.store):
            return table
        return table.filter(self._mask)

    @property
    def fields(self) -> dict[str, Field]:
        """The type, dimensions, unit and frame of each field that can be read."""
        declared = FIELDS | self.store.manifest.fields
        return {
            name: declared[name] for name in self._names or self.samples.names if name in declared
        }

    @property
    def info(self) -> DatasetInfo:
        """The dataset's licence, citation, hand model, definitions and object names."""
        return self.store.info

    @property
    def ycb_names(self) -> set[str]:
        """The YCB objects that these rows handle, by the names that all datasets share."""
        if not (shared := ycb_names(self.store)):
            return set()
        handled = self.store.column("object_name").filter(self._mask).unique().to_pylist()
        return {shared[name] for name in handled if name in shared}

    @property
    def subjects(self) -> pa.Table:
        return self.store.subjects()

    @property
    def skipped(self) -> list[Fault]:
        """Why each row that `--skip-bad` left out was left out."""
        parts = self.store.manifest.parts
        return [fault for part in parts for fault in self.store.part_reader(part).skipped()]

    def mesh(self, name: str | SupportsIndex) -> Mesh:
        """Return an object's mesh by its name or id. `camera_from_object` places it."""
        if not isinstance(name, str):
            name = self.info.objects.get(operator.index(name), str(name))
        if name not in self.store.manifest.objects:
            raise HgnError(
                f"The store has no mesh of {name!r}. If the name is right, convert the dataset's "
                "archive of object models into it."
            )
        return self.store.meshes.read(self.store.manifest.objects[name])

    @property
    def store(self) -> Store:
        return self.samples.store

    def __repr__(self) -> str:
        return (
            f"<{self.info.title}: {len(self):,} of {len(self.store):,} rows, "
            f"stream {self.samples.stream}, fields {', '.join(self.fields)}>"
        )

    @property
    def _names(self) -> tuple[str, ...] | None:
        """The selection. A mask that covers only part of the image never comes without its box."""
        names = self.selection
        if names and "mask_box" not in names and self.samples.pasted_masks.intersection(names):
            return (*names, "mask_box")
        return names

    @property
    def _mask(self) -> Array:
        kept = np.zeros(len(self.store), bool)
        kept[self.store_rows] = True
        return kept

    def _keeping(self, mask: Array) -> Self:
        return dataclasses.replace(self, store_rows=self.store_rows[mask[self.store_rows]])

    def _find(self, key: str) -> int | None:
        row = self.store.find(key)
        if row is None:
            return None
        position = self.store_rows.searchsorted(np.uint32(row))
        return row if position < len(self) and self.store_rows[position] == row else None

    def _store_row(self, row: RowName) -> int:
        if isinstance(row, str):
            if (found := self._find(row)) is None:
                hint = f" For the field, use .select({row!r})." * (row in self.samples.names)
                raise KeyError(f"No row of this view has the key {row!r}.{hint}")
            return found
        try:
            index = operator.index(row)
        except TypeError:
            raise TypeError(
                f"A row is named by its position or key, not by a {type(row).__name__}. "
                "`read` takes a list of them."
            ) from None
        if not -len(self) <= index < len(self):
            raise IndexError(f"Row {index} is outside this view of {len(self)} rows.")
        return int(self.store_rows[index])

    def _store_rows(self, rows: RowNames) -> Rows:
        if isinstance(rows, slice):
            return self.store_rows[rows]
        if isinstance(rows, str | int | np.integer):
            rows = [rows]
        elif isinstance(rows, pa.Array | pa.ChunkedArray):
            rows = rows.to_pylist()
        listed: Any = rows
        listed = listed if hasattr(listed, "__len__") else list(listed)
        given: Rows = np.asarray(listed)
        if given.ndim == 1 and given.dtype.kind in "iub":
            try:
                return self.store_rows[given]
            except IndexError:
                if given.dtype == bool:
                    raise IndexError(f"The mask must have this view's {len(self)} rows.") from None
                # Going row by row names the one that is outside.
        return np.array([self._store_row(row) for row in listed], np.int64)

    def _require_field(self, name: str) -> None:
        if name not in self.samples.names and name not in self.store.column_names:
            raise HgnError(self._why_absent(name))

    def _why_absent(self, name: str) -> str:
        if name == "mano_pose" and "mano_pca" in self.samples.names:
            return (
                f"{self.info.title} gives finger poses as PCA weights, in `mano_pca`. Register "
                "MANO with `hgn models`, and `hgn derive STORE vertices` adds `mano_pose`."
            )
        other = ""
        if self.samples.is_image(name):
            other = f" in the stream {self.samples.stream!r}; try another with .stream()"
        elif name in DERIVED_BY:
            other = f", which `hgn derive STORE {DERIVED_BY[name]}` adds"
        return f"The store has no field {name!r}{other}. It has: {', '.join(self.samples.names)}."


def _unpickle(samples: Samples, bits: Array, selection: tuple[str, ...] | None) -> Dataset:
    return Dataset(samples, np.flatnonzero(np.unpackbits(bits)).astype(np.uint32), selection)


def torch_dataset(
    dataset: Dataset, rows: Rows, crop: int | None, options: Options, valid: str = ""
) -> TorchDataset:
    if find_spec("torch") is None:
        raise HgnError("to_torch needs PyTorch. Install it, or this package's `torch` extra.")
    return TorchDataset.of(dataset, rows, Recipe.of(crop, options), valid)
