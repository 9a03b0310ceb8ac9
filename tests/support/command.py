"""Running `hgn` as a user does."""

import contextlib
import io
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from hograspnet_io.cli import main

HGN = str(Path(sys.executable).with_name("hgn"))


class Result(NamedTuple):
    code: int
    out: str
    err: str


def hgn(*arguments):
    """Run the command in this process, which is quick. A traceback fails the test."""
    out, err = io.StringIO(), io.StringIO()
    code = 0
    with (
        mock.patch.object(sys, "argv", ["hgn", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    if isinstance(code, str):
        return Result(1, out.getvalue(), f"{err.getvalue()}{code}\n")
    return Result(code, out.getvalue(), err.getvalue())


def derive(store, *arguments):
    result = hgn("derive", store, *arguments, "--workers", 1)
    assert result.code == 0, result.err
    return result.out
