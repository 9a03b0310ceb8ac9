"""Looking at an export as a colleague would."""

import json
from pathlib import Path

import yaml
from datasets import load_dataset

REPO = "lab/hands"
URL = f"hf://datasets/{REPO}"


def streamed(place, config, split, **options):
    return load_dataset(str(place), config, split=split, streaming=True, **options)


def streamed_keys(place, config="unsplit_labels", split="rows", **options):
    tables = streamed(place, config, split, **options).with_format("arrow").iter(1000)
    return sorted(key for table in tables for key in table["key"].to_pylist())


def sorted_keys(view):
    return sorted(view.frames["key"].to_pylist())


def index_of(folder):
    return json.loads(Path(folder, "hgn.json").read_text())


def header_of(card):
    return yaml.load(card.split("\n---\n")[0], yaml.CSafeLoader)
