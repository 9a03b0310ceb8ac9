"""Running the examples of a page of the manual, in the working directory."""

import re
import shlex
from pathlib import Path

from support.command import hgn

DOCS = Path(__file__).parents[2] / "docs"


def run_examples(page, skip=lambda arguments: False, edit=lambda text: text):
    """Run its Python, and its `hgn` commands unless they are to be skipped. Return the names."""
    blocks = re.findall(r"```(python|sh)\n(.*?)```", edit((DOCS / page).read_text()), re.DOTALL)
    assert blocks
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for line in re.findall("^hgn (.*)", code, re.MULTILINE):
            if not skip(arguments := shlex.split(line, comments=True)):
                result = hgn(*arguments)
                assert result.code == 0, result.err
    return names
