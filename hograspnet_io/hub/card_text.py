"""The text of a dataset's card."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from hgn_schemas.manifest import SPLITS
from hgn_schemas.taxonomy import GRASPS
from hograspnet_io.hub import layout
from hograspnet_io.hub.configs import ROWS, UNSPLIT, Config, configs_of
from hograspnet_io.hub.features import ANY_LENGTH, Column
from hograspnet_io.hub.plan import Plan
from hograspnet_io.splits.groups import group_rows
from hograspnet_io.splits.membership import row_codes, unsupported_reasons

_MOST_CLASSES = 60
_CLASS_COLUMNS = {
    "grasp_id": "Grasp",
    "object_name": "Object",
    "action": "Action",
    "intent": "Intent",
}


def card_text(plan: Plan, repository: str | None) -> str:
    address = repository or "THIS_FOLDER"
    configs = list(configs_of(plan.index))
    sections = [
        _introduction(plan),
        _use(plan, address, f"hf://datasets/{repository}" if repository else address, configs[0]),
        _splits(plan, address),
        _fields(plan),
        _classes(plan, configs[0]),
        _terms(plan),
    ]
    return "\n\n".join(block for section in sections for block in section if block) + "\n"


def text(value: object) -> str:
    """Keep text from the data from becoming markup, a link or a formula."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(value)).split())
    marks = r"[][\\`*_<>&|#!$~{}@]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )"
    return re.sub(marks, lambda mark: f"&#{ord(mark[0])};", line)


def _with_names(description: str) -> str:
    """Descriptions put the names of fields in backticks."""
    pieces = re.split(r"(`\w+`)", " ".join(description.split()))
    return "".join(
        piece if place % 2 else re.sub(r"\S.*\S|\S", lambda words: text(words[0]), piece)
        for place, piece in enumerate(pieces)
    )


def _introduction(plan: Plan) -> list[str]:
    index, info = plan.index, plan.index.dataset
    rows, skipped = (
        sum(getattr(p, count) for p in index.parts) for count in ("rows", "skipped_rows")
    )
    notes = [f"{rows:,} rows, each one camera's view of one instant."]
    if info.synthetic:
        notes.append("**This data is synthetic.**")
    if rows < index.store_rows:
        notes.append(
            f"**They are a selection from {index.store_rows:,}, so splits may lack rows.**"
        )
    if skipped:
        notes.append(f"{skipped:,} damaged rows were left out.")
    if not info.redistributable:
        notes.append("**The licence forbids passing this data on without its owners' permission.**")
    return [f"# {text(info.title)}", " ".join(notes)]


def _use(plan: Plan, address: str, url: str, config: Config) -> list[str]:
    split, index = next(iter(config.splits)), plan.index
    names = [column.field.name for column in plan.columns[config.stream]]
    lines = {
        "rgb": 'rgb = np.asarray(row["rgb"])  # height x width x 3',
        "depth": 'depth = np.asarray(row["depth"]) * row["depth_scale"]  # metres; 0 is no reading',
        "joints_3d": 'joints = np.array(row["joints_3d"])  # hands x 21 x 3, in metres',
    }
    code = [
        "import numpy as np",
        "from datasets import load_dataset",
        "",
        f'rows = load_dataset("{address}", "{config.name}", split="{split}", streaming=True)',
        "row = next(iter(rows))",
        *(line for name, line in lines.items() if name in names),
    ]
    suffixes = [[f"`_{layout.LABELS}`", "No images, and so few bytes"]]
    suffixes += ([f"`_{name}`", f"The images of the stream `{name}`"] for name in index.streams[1:])
    if index.streams:
        suffixes.insert(0, ["None", f"The images of the stream `{index.streams[0]}`"])
    return [
        "## Use",
        "This needs `datasets` 5.2 or later, Pillow, and `hf auth login` for a private dataset.",
        _code(code),
        "A config's name is that of a protocol below, and a suffix:",
        table(["Suffix", "Holds"], suffixes),
        "- A file holds one subject. For training, call `rows.shuffle(seed=0)`. Validate on "
        "`val`: `take` and `skip` after a shuffle choose other rows in each epoch.\n"
        '- For several ranks, give `split_dataset_by_node` the argument `strategy="shards"`, or '
        "each may download everything.\n"
        "- `select_columns` and `filters=` hardly lessen what is downloaded. Without streaming, "
        '`filters=` needs `verification_mode="no_checks"`.\n'
        f"- `hgn convert {url} -o STORE` makes a local hograspnet-io store.",
    ]


def _splits(plan: Plan, address: str) -> list[str]:
    rows = []
    for name, protocol in plan.protocols.items():
        rule = " ".join(
            [protocol.rule, *(f"Left out: {why}." for why in unsupported_reasons(protocol))]
        )
        counts = (f"{protocol.counts[split]:,}" for split in SPLITS)
        rows.append([f"`{name}`", *counts, text(rule), f"`{protocol.sha256[:12]}`"])
    blocks = [
        "## Splits",
        table(["Protocol", *SPLITS, "Rule", "Hash"], rows),
        "`train`, `val` and `test` never overlap, and `trainval` is the first two together. The "
        f"config `{UNSPLIT}` has every row in one split, `{ROWS}`.",
    ]
    if custom := list(plan.index.split_members):
        split = next((each for each in SPLITS if plan.protocols[custom[0]].counts[each]), None)
        code = [
            f'listed = load_dataset("{address}", "{custom[0]}_keys", split="{ROWS}")',
            f'keys = [row["key"] for row in listed if row["split"] == "{split}"]',
            "rows = load_dataset(",
            f'    "{address}", "{UNSPLIT}", split="{ROWS}", streaming=True,',
            '    filters=[("key", "in", keys)],',
            ")",
        ]
        names = ", ".join(f"`{name}`" for name in custom)
        blocks += [
            f"These protocols are lists of keys, with no config of rows: {names}.",
            _code(code) if split else "",
        ]
    return blocks


def _fields(plan: Plan) -> list[str]:
    info = plan.index.dataset
    columns = {c.field.name: c for own in reversed(list(plan.columns.values())) for c in own}
    bookkeeping = {c.field.name for c in plan.columns[None] if c.field.storage == "column"}
    rows = [
        [
            f"`{name}`",
            _type(column),
            text(column.field.unit),
            text(column.field.frame),
            _with_names(f"{_meaning(column)} {info.definitions.get(name, '')}"),
        ]
        for name, column in columns.items()
        if name in plan.index.fields or name not in bookkeeping
    ]
    pixels = (
        f"the stream `{plan.index.label_stream}`" if plan.index.label_stream else "the full frame"
    )
    return [
        "## Fields",
        f"{text(info.conventions)} Pixels refer to the row's own images; in `_{layout.LABELS}`, to "
        f"{pixels}. A missing label is NaN, and a missing image is null. `split_PROTOCOL` has the "
        "row's split.",
        info.distortion_note and f"Distortion is {info.distortion}. {text(info.distortion_note)}",
        (info.hand_model and f"Hand parameters belong to the model {text(info.hand_model.name)}.")
        or "",
        table(["Field", "Type", "Unit", "Frame", "Meaning"], rows),
    ]


def _meaning(column: Column) -> str:
    field = column.field
    meaning = field.description.replace(
        "Stored for the full frame, and returned for the chosen stream.", ""
    )
    return meaning + (f" Known if `{field.valid}`." if field.valid else "")


def _type(column: Column) -> str:
    if column.field.is_image:
        return f"Image, {column.field.dtype}"
    sides = zip(column.shape, column.field.dims, strict=True)
    shape = " x ".join(text(name) if size == ANY_LENGTH else str(size) for size, name in sides)
    return ", ".join(filter(None, ["ClassLabel" if column.classes else column.field.dtype, shape]))


def _classes(plan: Plan, config: Config) -> list[str]:
    view, blocks = plan.choice.view, []
    codes = np.full(len(view), len(SPLITS))
    if config.protocol:
        codes = row_codes(view.store, plan.protocols[config.protocol])[view.store_rows]
    splits = list(SPLITS) if config.protocol else []
    for name, title in _CLASS_COLUMNS.items():
        if name not in view.store.column_names:
            continue
        groups = group_rows(view.store, name)
        cells = groups.of_row[view.store_rows].astype(np.int64) * 4 + codes
        counts = np.bincount(cells, minlength=4 * len(groups.values)).reshape(-1, 4)
        totals = Counter({place: total for place, total in enumerate(counts.sum(axis=1)) if total})
        rows = [
            [
                _class_name(name, groups.values[place]),
                *(f"{n:,}" for n in (total, *counts[place, : len(splits)])),
            ]
            for place, total in totals.most_common(_MOST_CLASSES)
        ]
        blocks.append(table([title, "Rows", *(f"{config.protocol} {s}" for s in splits)], rows))
        if len(totals) > _MOST_CLASSES:
            blocks.append(f"{len(totals) - _MOST_CLASSES:,} rarer values are not shown.")
    return ["## Class balance", *blocks] if blocks else []


def _class_name(column: str, value: object) -> str:
    if column == "grasp_id" and isinstance(value, int) and value in GRASPS:
        return f"{value} {GRASPS[value].name.replace('_', ' ')}"
    return "unknown" if value is None else text(value)


def _terms(plan: Plan) -> list[str]:
    info = plan.index.dataset
    return [
        "## Licence and citation",
        f"Licence: {text(info.licence)}",
        f"Cite: {text(info.citation)}",
        "hograspnet-io converted the labels to the conventions above. Colour files are the "
        "source's own, and depth and masks have the source's values. "
        + (
            ""
            if plan.choice.personal
            else "People's attributes, such as age and sex, are withheld."
        ),
    ]


def _code(lines: Iterable[str]) -> str:
    return "\n".join(["```python", *lines, "```"])


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
    return "\n".join(lines) if rows else ""
