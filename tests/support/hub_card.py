"""The Hub's checks of a dataset card's front matter, as far as they are known."""

import re

import yaml

from support.hub_server import Refusal

# The Hub knows more, but those are not used here.
LICENCES = re.compile(
    r"other|unknown|mit|apache-2\.0|bsd(-[23]-clause)?|[al]?gpl(-[23]\.0)?|odbl|odc-by|cc|cc0-1\.0"
    r"|cc-by(-nc)?(-sa|-nd)?-[234]\.0|cdla-permissive-[12]\.0"
)


def check_card(text):
    if problems := list(_problems(text)):
        errors = [{"message": problem} for problem in problems]
        raise Refusal(400, "; ".join(problems), errors=errors, warnings=[])


def _problems(text):
    if not (found := re.match(r"\s*---\r?\n(.*?)\r?\n---[ \t]*(\r?\n|$)", text, re.DOTALL)):
        return
    try:
        card = yaml.safe_load(found[1]) or {}
    except yaml.YAMLError as error:
        yield f"Invalid YAML in README.md: {error}"
        return
    if not isinstance(card, dict):
        yield '"value" must be of type object'
        return
    for licence in _as_list(card.get("license", [])):
        if not LICENCES.fullmatch(str(licence)):
            yield f'"license" must be one of the known identifiers, not "{licence}"'
    if not re.fullmatch(r"[a-z0-9.-]+", str(card.get("license_name", "none"))):
        yield '"license_name" fails to match the required pattern: /^[a-z0-9-.]+$/'
    if not re.fullmatch(r"https://\S+|LICENSE(\.md)?", str(card.get("license_link", "LICENSE"))):
        yield '"license_link" must be a valid uri with a scheme matching the https pattern'
    if not isinstance(configs := card.get("configs", []), list):
        yield '"configs" must be an array'
        return
    for number, config in enumerate(configs):
        if not isinstance(config, dict) or not config.get("config_name"):
            yield f'"configs[{number}].config_name" is required'
            continue
        for files in _as_list(config.get("data_files", [])):
            if isinstance(files, dict) and not re.fullmatch(r"\w+(\.\w+)*", files.get("split", "")):
                yield f'"configs[{number}].data_files" has a bad split: {files.get("split")}'


def _as_list(value):
    return value if isinstance(value, list) else [value]
