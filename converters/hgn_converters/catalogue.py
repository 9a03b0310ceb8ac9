"""What is known of each installed format, for `hgn formats` and the manual."""

from typing import Any

from hgn_converters.interface import Converter

NOT_CHECKED = "only files built from the format's description"


def facts_of(converter: Converter) -> dict[str, Any]:
    info, about = converter.describe(), converter.about
    images = [field for kind in converter.image_kinds.values() for field in kind.fields]
    names = dict.fromkeys(field.name for field in (*images, *converter.label_fields))
    return {
        "title": info.title,
        "url": about.url,
        "files": about.files,
        "licence": info.licence,
        "redistributable": info.redistributable,
        "citation": info.citation,
        "checked_on": about.checked or NOT_CHECKED,
        "left_out": about.left_out,
        "fields": [name for name in names if not name.endswith("_valid")],
        "protocols": {name: protocol.rule for name, protocol in info.protocols.items()},
        "definitions": info.definitions,
    }
