"""Which rows of a store have given values."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgn_schemas.fields import DERIVED_BY, FIELDS
from hgn_schemas.ycb import ycb_name
from hograspnet_io.errors import HgnError
from hograspnet_io.keys import subject_number
from hograspnet_io.samples import Samples
from hograspnet_io.splits.groups import group_rows
from hograspnet_io.store.labels import Array, Rows
from hograspnet_io.store.reader import Store


def matching_rows(samples: Samples, name: str, wanted: Any, rows: Rows) -> Array:
    """Return a mask over the store, for use at `rows`. `wanted` is one value, or several."""
    if isinstance(wanted, np.ndarray | np.generic):
        wanted = wanted.tolist()
    elif isinstance(wanted, pa.Array | pa.ChunkedArray):
        wanted = wanted.to_pylist()
    values = (
        list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    )
    store = samples.store
    if name == "ycb_name":
        if unknown := [each for each in values if ycb_name("", str(each)) is None]:
            raise HgnError(f"ycb_name is a name such as '025_mug', not {unknown[0]!r}.")
        own = [own for own, shared in ycb_names(store).items() if shared in values]
        return column_matches(store, "object_name", own) if own else np.zeros(len(store), bool)
    if _is_presence(store, name):
        return np.isin(samples.present(name[4:]), _as_flags(name, values))
    if name in DERIVED_BY:
        require_derived(store, name, rows)
    if _is_per_slot(store, name):
        return _any_slot_matches(samples, name, values)
    return column_matches(store, name, values)


def ycb_names(store: Store) -> dict[str, str]:
    """Give YCB's name for each of a store's objects that has one."""
    named = {own: ycb_name(store.manifest.converter, own) for own in store.info.objects.values()}
    return {own: shared for own, shared in named.items() if shared}


def require_derived(store: Store, name: str, rows: Rows) -> None:
    """A part that has not been derived yet must not pass for one with no match."""
    touched = (store.parts[place] for place in sorted(store.pick(rows).touched))
    if lacking := [part.entry.name for part in touched if name not in part.label_groups]:
        raise HgnError(
            f"{store.files.name}: {lacking[0]} has no {name!r}. "
            f"Run `hgn derive STORE {DERIVED_BY[name]}`."
        )


def row_classes(samples: Samples, name: str) -> Array:
    """Number the store's rows by anything that `where` can test. Slots go by the first."""
    store = samples.store
    if _is_presence(store, name):
        return samples.present(name[4:])
    if _is_per_slot(store, name):
        return samples.fetch(np.arange(len(store)), [name])[name][:, 0]
    return group_rows(store, name).of_row


def _is_presence(store: Store, name: str) -> bool:
    return name.startswith("has_") and name[4:] in FIELDS | store.manifest.fields


def _is_per_slot(store: Store, name: str) -> bool:
    is_listed = len(store.row_shapes.get(name, ())) == 1
    return is_listed and not store.manifest.fields[name].dtype.startswith("float")


def column_matches(store: Store, name: str, values: list[Any]) -> Array:
    column = store.column(name)
    kind = value_type(column)
    if name == "subject":
        values = _subject_names(column, values)
    matches: Array = pc.is_in(column, _as_type(name, kind, values)).to_numpy()
    return matches


def value_type(column: pa.ChunkedArray) -> pa.DataType:
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type


def _as_type(name: str, kind: pa.DataType, values: list[Any]) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError):
        typed = pa.array(values, kind)
        # Arrow would turn 0.5 into 0.
        if not pa.types.is_integer(kind) or typed.to_pylist() == values:
            return typed
    raise HgnError(f"{name!r} holds {kind} values, not {values!r}.")


def _subject_names(column: pa.ChunkedArray, values: list[Any]) -> list[Any]:
    """Let a number stand for the subject whose name ends with it."""
    numbers = {int(value) for value in values if isinstance(value, int | np.integer)}
    names = {name for chunk in column.chunks for name in chunk.dictionary.to_pylist()}
    named = [value for value in values if not isinstance(value, int | np.integer)]
    return named + [name for name in names if subject_number(name) in numbers]


def _any_slot_matches(samples: Samples, name: str, values: list[Any]) -> Array:
    """Match a field that has one value for each hand or object, such as `hand_side`."""
    field = samples.store.manifest.fields[name]
    if field.dtype == "bool":
        values = _as_flags(name, values)
    elif field.categories:
        if not set(values) <= set(field.categories):
            raise HgnError(f"{name!r} is one of {field.categories}, not {values!r}.")
        values = [field.categories.index(value) for value in values]
    else:
        values = _as_type(name, pa.type_for_alias(field.dtype), values).to_pylist()
    matches: list[Any] = []
    for part in samples.store.parts:
        rows = np.arange(part.entry.rows)
        if name not in part.label_groups:
            matches.append(np.zeros(len(rows), bool))
        elif field.dtype == "bool":
            # So that True and False never match the same row.
            matches.append(np.isin(part.labels(name).take(rows).any(axis=1), values))
        else:
            matches.append(np.isin(part.labels(name).take(rows), values).any(axis=1))
    return np.concatenate(matches)


def _as_flags(name: str, values: list[Any]) -> list[Any]:
    if any(value not in (True, False) for value in values):
        raise HgnError(f"{name!r} is True or False, not {values!r}.")
    return values
