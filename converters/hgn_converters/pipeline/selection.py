"""The subjects and fields that a user asked for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from hgn_converters.interface import LABELS, Converter
from hgn_schemas.fields import Field, fields_left_out
from hograspnet_io.errors import HgnError
from hograspnet_io.keys import names_subject


@dataclass(frozen=True)
class Selection:
    """An empty tuple stands for all."""

    subjects: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()

    @classmethod
    def of(cls, subjects: Iterable[str | int], fields: Iterable[str]) -> Self:
        def tidy(items: Iterable[str | int]) -> tuple[str, ...]:
            listed = [items] if isinstance(items, str | int) else items
            return tuple(sorted({str(item).strip().lower() for item in listed}))

        return cls(tidy(subjects), tidy(fields))

    def __str__(self) -> str:
        named = (("subjects", self.subjects), ("fields", self.fields))
        return " ".join(f"{title}={','.join(items)}" for title, items in named if items)

    def wants_part(self, part: str) -> bool:
        return not self.subjects or any(names_subject(subject, part) for subject in self.subjects)

    def subjects_missing_from(self, parts: Iterable[str]) -> list[str]:
        found = list(parts)
        return [
            each for each in self.subjects if not any(names_subject(each, part) for part in found)
        ]

    def check_fields(self, converter: Converter) -> None:
        images = [field for kind in converter.image_kinds.values() for field in kind.fields]
        known = dict.fromkeys(field.name for field in (*converter.label_fields, *images))
        if unknown := [name for name in self.fields if name not in known]:
            raise HgnError(
                f"{converter.describe().title} has no field {unknown[0]!r}. "
                f"Use any of: {', '.join(known)}."
            )

    def image_fields(self, converter: Converter, kind: str) -> tuple[Field, ...]:
        fields = converter.image_kinds[kind].fields
        return tuple(field for field in fields if not self.fields or field.name in self.fields)

    def wants_kind(self, converter: Converter, kind: str) -> bool:
        is_image = kind in converter.image_kinds and kind != LABELS
        return not is_image or bool(self.image_fields(converter, kind))

    def wants_archive(self, converter: Converter, name: str) -> bool:
        """Judge by name alone, so that an archive that is not needed is not even listed."""
        part, kinds = converter.part_of_archive(name), converter.kinds_of_archive(name)
        has_use = not kinds or any(self.wants_kind(converter, kind) for kind in kinds)
        return has_use and (not part or self.wants_part(part))

    def omitted_labels(self, converter: Converter) -> set[str]:
        return fields_left_out(converter.label_fields, self.fields)
