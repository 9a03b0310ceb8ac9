"""`hgn split`."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from hograspnet_io.cli.options import JsonOption, StoreArgument, comma_list
from hograspnet_io.cli.output import plain, show, show_json, show_table
from hograspnet_io.errors import HgnError
lazy from hograspnet_io.splits import custom
lazy from hograspnet_io.splits.key_lists import from_key_lists
lazy from hograspnet_io.splits.membership import require_available
lazy from hograspnet_io.splits.report import report, shared_with_test
lazy from hograspnet_io.store.files import StoreFiles
lazy from hograspnet_io.store.reader import Store
lazy from hograspnet_io.store.writer import StoreWriter


def split(
    store: StoreArgument,
    protocols: Annotated[
        list[str] | None,
        typer.Argument(metavar="PROTOCOL", help="Those to show, or the name of a new one."),
    ] = None,
    as_json: JsonOption = False,
    hold_out: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="New protocol: hold out by this column.")
    ] = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The values held out for test.")
    ] = None,
    val: Annotated[
        list[str] | None,
        typer.Option(metavar="C,D", help="Those for val. Default: a tenth of the other takes."),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(metavar="K", help="New protocols NAME_0, NAME_1...: grouped k-fold."),
    ] = None,
    ratios: Annotated[
        str | None,
        typer.Option(metavar="80,10,10", help="New protocol: shares of train, val, test."),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="What folds and ratios keep whole. Default: sequence."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="S", help="For folds and ratios. Default: 0.")
    ] = None,
    keys: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[SPLIT=]FILE", help="New protocol: a key,split CSV, or lists of keys."
        ),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite a custom protocol of the same name.")
    ] = False,
) -> None:
    """Show the protocols' counts and overlaps, or define a new one."""
    names = protocols or []
    ways = sum(way is not None for way in (hold_out, folds, ratios, keys or None))
    if bool(comma_list(test)) != (hold_out is not None) or (val and not test):
        raise HgnError("--hold-out COLUMN and --test VALUES go together, and --val with them.")
    if (by or seed is not None) and folds is None and ratios is None:
        raise HgnError("--by and --seed go with --folds or --ratios.")
    if ways > 1 or (ways and len(names) != 1):
        raise HgnError("Give one new name, and one of --hold-out, --folds, --ratios and --keys.")
    opened = Store(StoreFiles(store))
    opened.require_rows()
    if ways:
        name, column = names[0], by or "sequence"
        if hold_out is not None:
            drafts = {name: custom.hold_out(opened, hold_out, comma_list(test), comma_list(val))}
        elif folds is not None:
            each = custom.k_fold(opened, column, folds, seed or 0)
            drafts = {f"{name}_{fold}": draft for fold, draft in enumerate(each)}
        elif ratios is not None:
            drafts = {name: custom.by_ratios(opened, column, _numbers(ratios), seed or 0)}
        else:
            drafts = {name: from_key_lists(opened, keys or [])}
        with StoreWriter(store) as writer:
            custom.save(writer, opened, drafts, replace)
        opened, names = Store(opened.files), list(drafts)
    _show_protocols(opened, names, as_json)


def _numbers(text: str) -> list[float]:
    try:
        return [
            float(item.rstrip("%"))
            for item in comma_list([text.replace(":", ",").replace("/", ",")])
        ]
    except ValueError:
        raise HgnError(f"--ratios takes numbers, such as 80,10,10, not {text!r}.") from None


def _show_protocols(store: Store, names: Sequence[str], as_json: bool) -> None:
    reports = [report(store, name) for name in names or store.manifest.splits]
    for each in reports if names else ():
        require_available(each.protocol)
    usable = [each for each in reports if each.counts]
    notes = [f"{each.protocol.name}: {note}." for each in reports for note in each.notes]
    if as_json:
        show_json({each.protocol.name: each.counts for each in usable})
        for note in notes:
            print(plain(note), file=sys.stderr)
        return
    if not reports:
        show("The store has no protocols. `hgn split --help` says how to make one.")
        return
    splits = ("train", "val", "test", "trainval")
    counts = [
        (each.protocol.name, *(each.counts.get(s, "") for s in splits), each.protocol.sha256[:12])
        for each in usable
    ]
    show_table([("Protocol", *splits, "Hash"), *counts])
    shared = shared_with_test(store, [each.protocol for each in usable])
    if any(shared):
        overlaps = [
            (each.protocol.name, *(f"{both:,} of {total:,}" for both, total in found.values()))
            for each, found in zip(usable, shared, strict=True)
        ]
        show("\nOf what test holds, how much is also in train or val:")
        show_table([("Protocol", *shared[0]), *overlaps])
    show()
    show("\n".join([f"{each.protocol.name}: {each.protocol.rule}" for each in usable] + notes))
