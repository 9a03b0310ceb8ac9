"""The card's header: the configs that `load_dataset` offers, and their files and features."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from hgn_schemas.export import Export, FileSet
from hgn_schemas.manifest import files_in
from hograspnet_io.hub import layout
from hograspnet_io.hub.plan import Plan

UNSPLIT, ROWS = "unsplit", "rows"

# The Hub refuses a card whose licence it does not know.
_KNOWN_LICENCES = re.compile(r"mit|apache-2\.0|cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0|gpl-[23]\.0")
_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M")


class Config(NamedTuple):
    """`protocol` is None for all rows, and `stream` for no images."""

    name: str
    protocol: str | None
    stream: str | None
    splits: dict[str, list[FileSet]]

    def paths(self, split: str) -> list[str]:
        sets = self.splits[split]
        return [
            path for s in sets for path in (s.streams[self.stream] if self.stream else s.labels)
        ]

    def rows(self, split: str) -> int:
        return sum(each.rows for each in self.splits[split])


def configs_of(index: Export) -> Iterator[Config]:
    first, *others = index.streams or (None,)
    suffixes = {"": first, f"_{layout.LABELS}": None} | {f"_{name}": name for name in others}
    sets = [each for part in index.parts for each in part.sets]
    for suffix, stream in suffixes.items():
        for protocol in index.dataset.protocols:
            splits = {
                split: own
                for split, members in layout.CONFIG_SPLITS.items()
                if (own := [each for each in sets if each.splits.get(protocol) in members])
            }
            if splits:
                yield Config(protocol + suffix, protocol, stream, splits)
        yield Config(UNSPLIT + suffix, None, stream, {ROWS: sets})


def header(plan: Plan) -> dict[str, Any]:
    index, sizes = plan.index, {item.path: item.size for item in plan.items}
    # Configs share these lists, which YAML then writes once.
    features = {stream: [c.in_card for c in columns] for stream, columns in plan.columns.items()}
    configs: list[dict[str, Any]] = []
    infos = []
    for config in configs_of(index):
        files = [{"split": split, "path": _globs(config, split)} for split in config.splits]
        configs.append({"config_name": config.name, "data_files": files})
        splits = [
            {
                "name": split,
                "num_bytes": sum(map(sizes.__getitem__, config.paths(split))),
                "num_examples": config.rows(split),
            }
            for split in config.splits
        ]
        infos.append(
            {"config_name": config.name, "features": features[config.stream], "splits": splits}
        )
    configs[0]["default"] = True
    tables = {f"{name}_keys": [file.path] for name, file in index.split_members.items()}
    tables["objects"] = list({file.path: None for file in files_in(index.objects)})
    configs += (_table_config(name, paths) for name, paths in tables.items() if paths)
    digits = len(str(sum(part.rows for part in index.parts)))
    return {
        **_licence(index),
        "size_categories": [_SIZES[min(max(digits - 3, 0), len(_SIZES) - 1)]],
        "configs": configs,
        "dataset_info": infos,
    }


def defaults(plan: Plan) -> dict[str, Any]:
    """The entries that a user may change."""
    info = plan.index.dataset
    tags = ["hand-object-interaction", "hgn", *["synthetic"] * info.synthetic]
    return {"pretty_name": " ".join(info.title.split()), "tags": tags}


def unfinished_header() -> dict[str, Any]:
    """With no configs, `datasets` would guess splits from the names of the files so far."""
    return {"configs": [_table_config("default", ["this-dataset-is-still-being-written/*"])]}


def _table_config(name: str, paths: Sequence[str]) -> dict[str, Any]:
    return {"config_name": name, "data_files": [{"split": ROWS, "path": paths}]}


def _globs(config: Config, split: str) -> list[str]:
    name = layout.file_glob(config.protocol, split) if config.protocol else "rows.*"
    first, *others = dict.fromkeys(map(posixpath.dirname, config.paths(split)))
    # `**` makes the client list all the folders in one go, and not each with a call of its own.
    return [f"{'/**/'.join(posixpath.split(first))}/{name}", *(f"{each}/{name}" for each in others)]


def _licence(index: Export) -> Mapping[str, str]:
    info = index.dataset
    if _KNOWN_LICENCES.fullmatch(info.licence.lower()):
        return {"license": info.licence.lower()}
    name = "-".join([*re.findall("[a-z0-9]+", info.title.lower()), "terms"])
    return {"license": "other", "license_name": name, "license_link": layout.LICENCE}
