"""The `hgn` command. Heavy libraries are imported inside the commands, so that help is quick."""

import os
import sys
lazy from importlib.metadata import version as installed_version

import typer

from hograspnet_io.cli import derive, gc, hub, info, models, split, verify, view
from hograspnet_io.cli.output import plain
from hograspnet_io.errors import HgnError, describe_os_error
from hograspnet_io.plugins import load_plugins
from hograspnet_io.startup import tune_own_process

_WORKING_ORDER = (
    "formats",
    "synth",
    "convert",
    "info",
    "view",
    "split",
    "verify",
    "models",
    "derive",
    "train",
    "eval",
    "predict",
    "embed",
    "score",
    "export",
    "publish",
    "gc",
)


def build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )

    @app.callback(invoke_without_command=True)
    def root(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
        """Convert hand-object datasets into one checked, split store."""
        if version:
            print(installed_version("hograspnet-io"))
            raise typer.Exit
        if not {"-h", "--help"}.intersection(sys.argv):
            tune_own_process()

    commands = load_plugins("commands")
    commands.update(info=info.info, split=split.split, verify=verify.verify, gc=gc.gc)
    commands.update(models=models.models)
    commands.update(derive=derive.derive, export=hub.export, publish=hub.publish)
    commands.update(view=view.view)
    for name in dict.fromkeys([*filter(commands.get, _WORKING_ORDER), *sorted(commands)]):
        app.command(name)(commands[name])
    return app


def main() -> None:
    # Our matrices are tiny, and a pool of threads in every worker only costs time to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        build_app()(prog_name="hgn")
    except HgnError as error:
        sys.exit(f"Error: {plain(error)}")
    except OSError as error:
        sys.exit(f"Error: {plain(describe_os_error(error))}")
