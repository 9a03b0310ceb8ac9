"""A result as text for a terminal."""

import textwrap
from collections.abc import Iterator

from hgn_models.scoring.result import Coverage, Result, Summary
from hgn_schemas.taxonomy import GRASPS
from hograspnet_io.cli.output import counted, first_lines, plain, show

_MOST_GROUPS = 40
# The first of each that a result has. The files hold all figures.
_HEADLINES = (
    ("mpjpe_mm", "mpjpe_root_mm", "vertex_mm", "vertex_root_mm"),
    ("pa_mpjpe_mm", "pa_vertex_mm"),
    ("add_01d",),
    ("accuracy",),
    ("contact_f1_micro",),
)
_TABLE_3 = ("add_01d", "add_01d_vertex", "add_s_01d", "add_s_01d_vertex")


def title(result: Result) -> str:
    split = " ".join(filter(None, (result.protocol, result.split)))
    rows = counted(result.split_rows or result.rows, "row")
    is_narrowed = result.split_rows not in (None, result.rows)
    pieces = result.dataset, split, f"{result.rows:,} of " * is_narrowed + rows
    return ", ".join(filter(None, pieces)) + " (SYNTHETIC data)" * result.synthetic


def label(column: str, value: str) -> str:
    is_grasp = column == "grasp_id" and value.isdecimal() and int(value) in GRASPS
    return f"{value} {GRASPS[int(value)].name}" if is_grasp else value


def number(name: str, value: float) -> str:
    return f"{value:.{2 if '01d' in name or name.endswith('_mm') else 4}f}"


def missing_text(name: str, coverage: Coverage) -> str:
    rest = coverage.missing_rows - len(coverage.missing_keys)
    return (
        f"{coverage.labelled - coverage.scored:,} of "
        f"{counted(coverage.labelled, f'labelled {coverage.noun}')} lack a finite `{name}`:\n"
        + first_lines([*coverage.missing_keys, *[f"... and {rest:,} more rows"] * bool(rest)])
    )


def extra_text(result: Result) -> str:
    rest = result.extra_rows - len(result.extra_keys)
    return (
        f"Predicted, but not among these rows: {counted(result.extra_rows, 'key')}.\n"
        + first_lines([*result.extra_keys, *[f"... and {rest:,} more"] * bool(rest)])
    )


def published_by_object(result: Result) -> dict[str, float]:
    return {name: value for each in result.published for name, value in each.by_object.items()}


def show_result(result: Result) -> None:
    show(title(result))
    if result.split_sha256:
        show(f"Split hash: {result.split_sha256}")
    for name, each in result.coverage.items():
        unlabelled = f" Rows with no label: {each.unlabelled_rows:,}." * bool(each.unlabelled_rows)
        total = counted(each.labelled, f"labelled {each.noun}")
        show(f"Coverage of {name}: {each.scored:,} of {total}.{unlabelled}")
        if each.missing_rows:
            show(f"INCOMPLETE, which may flatter the figures. {missing_text(name, each)}")
    if result.extra_rows:
        show(extra_text(result))
    if result.figures:
        rows = [
            [name, number(name, value), " to ".join(number(name, end) for end in ends)]
            for name, value in result.figures.items()
            for ends in [result.intervals.get(name, ())]
        ]
        _table([["figure", "value", "95% interval" * bool(result.intervals)], *rows])
    for column, groups in result.breakdowns.items():
        _show_breakdown(result, column, groups)
    for paper in result.published:
        show()
        _paragraph(f"Published: {paper.source}")
        rows = [
            [name, number(name, result.figures[name]), str(value)]
            for name, value in paper.figures.items()
        ]
        _table([["figure", "here", "published"], *rows])
        show("These are not comparable:")
        for reason in dict.fromkeys(paper.not_comparable):
            _paragraph(f"- {reason}")
    show()
    for note in _notes(result):
        _paragraph(note)


def _notes(result: Result) -> Iterator[str]:
    for name, text in result.conventions.items():
        yield f"{'ADD' if name == 'add' else name.capitalize()}: {text}"
    yield from (f"Left out, {name}: {reason}" for name, reason in result.left_out.items())
    yield from (f"Note: {caveat}" for caveat in result.caveats)


def _show_breakdown(result: Result, column: str, groups: dict[str, Summary]) -> None:
    names = [
        name for choice in _HEADLINES for name in [*filter(result.figures.__contains__, choice)][:1]
    ]
    paper = {}
    if column == "object_name" and "add_01d" in names:
        others = [name for name in names if "pa_" in name or name == "accuracy"]
        names = [*others, *filter(result.figures.__contains__, _TABLE_3)]
        paper = published_by_object(result)
    rows = [[column, "count", *names, *["published_add_01d"] * bool(paper)]]
    for value, summary in list(groups.items())[:_MOST_GROUPS]:
        own = [number(n, summary.figures[n]) if n in summary.figures else "" for n in names]
        theirs = [f"{paper[value]:.2f}" if value in paper else ""] * bool(paper)
        rows.append([label(column, value), f"{max(summary.counts.values()):,}", *own, *theirs])
    _table(rows)
    if len(groups) > _MOST_GROUPS:
        show(f"... and {len(groups) - _MOST_GROUPS:,} more, which the JSON and the CSV hold")


def _table(rows: list[list[str]]) -> None:
    """Names go to the left, and the numbers, which are text by now, to the right."""
    cells = [[plain(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    show()
    for name, *rest in cells:
        show("  ".join([name.ljust(first), *map(str.rjust, rest, widths, strict=True)]).rstrip())


def _paragraph(text: str) -> None:
    show(textwrap.fill(text, 100, subsequent_indent="  ", break_on_hyphens=False))
