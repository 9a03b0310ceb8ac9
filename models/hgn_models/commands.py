"""`hgn train`, `eval`, `predict` and `embed`."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from hograspnet_io.cli.options import JsonOption, QuietOption, StoreArgument, comma_list
from hograspnet_io.cli.output import show, show_json, show_table
from hograspnet_io.errors import HgnError
lazy from hgn_models import evaluation
lazy from hgn_models.devices import device_of
lazy from hgn_models.grasp.comparison import compare
lazy from hgn_models.predicting import predict_files
lazy from hgn_models.registry import estimator_named, from_pretrained
lazy from hgn_models.settings import Machine, changed, flat
lazy from hgn_models.training.fitting import fit
lazy from hgn_models.training.sources import source
lazy from hgn_models.user_files import Hints, four_numbers, read_mesh

_NEEDED = "torch accelerate datasets roma safetensors sklearn tensorboard transformers".split()
# As a shell reports a process that SIGTERM ended, so that `hgn train && hgn eval` stops.
_STOPPED = 143

RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's folder, or hf://ORG/NAME.")
]
StoresArgument = Annotated[list[str], typer.Argument(metavar="STORE...", help="Folders or URLs.")]
WhereOption = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN=VALUES", help="Only these rows. Repeatable.")
]
DeviceOption = Annotated[str, typer.Option(metavar="auto|cpu|cuda")]
LoadersOption = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="Loading processes. Default: none on a CPU, else up to 8."
    ),
]
LeakOption = Annotated[
    bool, typer.Option("--allow-leak", help="Go on though test rows are trained on.")
]


def require_models() -> None:
    if absent := [name for name in _NEEDED if not find_spec(name)]:
        raise HgnError(f"This needs {absent[0]}. Install this package's `models` extra.")


def train(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="grasp or hflnet.")],
    stores: Annotated[
        list[str] | None, typer.Argument(metavar="STORE...", help="Stores, or an export to stream.")
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="RUN", help="The run's folder.")
    ] = None,
    preset: Annotated[str, typer.Option(metavar="tiny|paper")] = "tiny",
    protocol: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="One for all stores, or one each. Default: their first."),
    ] = None,
    where: WhereOption = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a setting. Repeatable."),
    ] = None,
    settings: Annotated[bool, typer.Option("--settings", help="Only list the settings.")] = False,
    cache: Annotated[bool, typer.Option("--cache", help="Train from the crop cache.")] = False,
    chunked: Annotated[
        bool | None, typer.Option(help="Let Dask read runs of rows ahead. Default: for URLs.")
    ] = None,
    device: DeviceOption = "auto",
    workers: LoadersOption = None,
    allow_leak: LeakOption = False,
    quiet: QuietOption = False,
) -> None:
    """Train a model. The same command resumes."""
    require_models()
    kind = estimator_named(model)
    if (preset := preset.lower()) not in kind.presets:
        raise HgnError(f"No preset is named {preset!r}. Use one of: {', '.join(kind.presets)}.")
    config, training = changed(*kind.presets[preset], changes or ())
    if settings:
        return show_table([(name, f"{value}") for name, value in flat(config, training).items()])
    if not (stores and output):
        raise HgnError("Give the stores and a folder: hgn train MODEL STORE... -o RUN.")
    names: list[Any] = comma_list(protocol) if protocol else [None]
    if len(names) not in (1, len(stores)):
        raise HgnError(f"Give one protocol, or one for each of the {len(stores)} stores.")
    names *= len(stores) // len(names)
    sources = [source(store, name, where or ()) for store, name in zip(stores, names, strict=True)]
    machine = _machine(device, workers, quiet, cache=cache, chunked=chunked)
    record = fit(kind, config, training, sources, output, machine, allow_leak=allow_leak).record
    assert record
    if not int(os.environ.get("RANK", 0)):
        for name, rows in record.masked.items():
            if rows:
                show(f"The loss {name} had no label in {rows:,} of {record.samples:,} samples.")
        next_step = "`hgn eval` scores it" if record.is_finished else "The same command resumes it"
        show(f"{output} has taken {record.steps:,} of {record.total_steps:,} steps. {next_step}.")
    if not record.is_finished:
        sys.exit(_STOPPED)
    return None


def evaluate(
    run: RunArgument,
    store: StoreArgument,
    protocol: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the one that it was trained under.")
    ] = None,
    split: Annotated[str, typer.Option(metavar="NAME")] = "test",
    where: WhereOption = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Break the figures down by these.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="Write JSON, tables and plots."),
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Keep the predictions, for `hgn score`.")
    ] = None,
    allow_leak: LeakOption = False,
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
    workers: LoadersOption = None,
    quiet: QuietOption = False,
) -> None:
    """Score a trained model on a store."""
    require_models()
    result = evaluation.evaluate(
        from_pretrained(run),
        store,
        protocol,
        split.lower(),
        where=where or (),
        by=comma_list(by),
        keep=predictions,
        allow_leak=allow_leak,
        machine=_machine(device, workers, quiet),
    )
    if output:
        result.write(output)
    show_json(result.as_json()) if as_json else result.show()


def predict(
    run: RunArgument,
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Pictures for hflnet; hand meshes for grasp."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="For a JSON and a PNG of each.")
    ] = Path("predictions"),
    left: Annotated[bool, typer.Option("--left", help="It is a left hand.")] = False,
    box: Annotated[
        str | None,
        typer.Option(metavar="X,Y,W,H", help="Round the hand. Default: the picture is its crop."),
    ] = None,
    held: Annotated[
        Path | None, typer.Option("--object", metavar="MESH", help="The held object, in metres.")
    ] = None,
    object_box: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="Round the object's 3D bounding box.")
    ] = None,
    intrinsics: Annotated[str | None, typer.Option(metavar="FX,FY,CX,CY")] = None,
    device: DeviceOption = "auto",
) -> None:
    """Run a trained model on your own files."""
    require_models()
    hints = Hints(
        left=left,
        box=four_numbers("--box", box, slice(2, 4)),
        held=read_mesh(held) if held else None,
        object_box=four_numbers("--object-box", object_box, slice(2, 4)),
        lens=four_numbers("--intrinsics", intrinsics, slice(2)),
    )
    model = from_pretrained(run).to(device_of(_machine(device, 0, True)))
    for line in predict_files(model, inputs, hints, output):
        show(line)


def embed(
    run: RunArgument,
    stores: StoresArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="For the arrays and the plot.")
    ],
    rows: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most instants of each store.")
    ] = 2000,
    where: WhereOption = None,
    device: DeviceOption = "auto",
    quiet: QuietOption = False,
) -> None:
    """Compare stores by t-SNE of their hands' shapes and of a grasp model's features."""
    require_models()
    machine = _machine(device, 0, quiet)
    written = compare(from_pretrained(run), stores, output, rows, where or (), machine)
    show(f"Wrote {' and '.join(map(str, written))}.")


def _machine(device: Any, workers: int | None, quiet: bool, **options: Any) -> Machine:
    return Machine(device=device.lower(), workers=workers, progress=not quiet, **options)
