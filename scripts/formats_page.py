"""Write docs/formats.md from what `hgn formats` knows: `python scripts/formats_page.py`."""

from pathlib import Path
from typing import Any

from hgn_converters.catalogue import facts_of
from hgn_converters.pipeline.detect import installed_converters

PAGE = Path(__file__).resolve().parents[1] / "docs" / "formats.md"
INTRODUCTION = """\
<!-- Written by scripts/formats_page.py. Edit the converter and run it again. -->

# Formats

`hgn convert` detects each of these, and `hgn formats NAME` prints the same facts.
[datasets.md](datasets.md) says how to use them together.

| Format | Dataset | Licence | Checked on |
|---|---|---|---|
"""


def page() -> str:
    found = {name: facts_of(converter) for name, converter in installed_converters().items()}
    table = "".join(
        f"| [`{name}`](#{name}) | [{own['title']}]({own['url']}) | {own['licence']} "
        f"| {own['checked_on']} |\n"
        for name, own in found.items()
    )
    return "\n".join([INTRODUCTION + table, *(_section(*each) for each in found.items())])


def _section(name: str, facts: dict[str, Any]) -> str:
    lines = [
        ("Cite", facts["citation"]),
        ("Give", facts["files"]),
        ("Fields", ", ".join(f"`{field}`" for field in facts["fields"])),
        *((f"`{field}`", text) for field, text in facts["definitions"].items()),
        *((f"Protocol `{protocol}`", rule) for protocol, rule in facts["protocols"].items()),
        ("Left out", facts["left_out"]),
    ]
    listed = "".join(f"- {label}: {text}\n" for label, text in lines if text)
    return f"## {name}\n\n" + listed.replace("*", r"\*").replace("<", "&lt;")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
