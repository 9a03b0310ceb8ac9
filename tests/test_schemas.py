import json
import runpy
from pathlib import Path

import jsonschema
import pytest

from hgn_schemas.fields import FIELDS
from support.command import hgn

ROOT = Path(__file__).parents[1]


def published(name):
    return json.loads((ROOT / "schemas" / f"{name}.json").read_text())


def test_generated_files_are_current():
    generated = runpy.run_path(str(ROOT / "schemas" / "generate.py"))["generated_files"]()
    stale = [path for path, text in generated.items() if (ROOT / path).read_text() != text]
    assert not stale, "run `python schemas/generate.py`"
    assert {f"schemas/{path.name}" for path in ROOT.glob("schemas/*.json")} <= set(generated)


def test_a_stores_manifests_fit_the_published_schemas(own_store):
    assert hgn("split", own_store, "mine", "--ratios", "2,1,1").code == 0
    manifest = json.loads((own_store / "manifest.json").read_text())
    jsonschema.validate(manifest, published("manifest.schema"))
    assert len(manifest["splits"]) == 6
    for file in manifest["splits"].values():
        protocol = json.loads((own_store / file["path"]).read_text())
        jsonschema.validate(protocol, published("split.schema"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda manifest: manifest.pop("sha256"),
        lambda manifest: manifest["parts"][0].update(rows=-1),
        lambda manifest: manifest["parts"][0]["frames"].update(path="../frames.parquet"),
        lambda manifest: manifest["fields"]["key"].update(dtype="text"),
    ],
    ids=["no checksum", "negative rows", "path outside", "unknown type"],
)
def test_the_schema_refuses_a_wrong_manifest(store, spoil):
    manifest = json.loads((store / "manifest.json").read_text())
    spoil(manifest)
    assert not jsonschema.Draft202012Validator(published("manifest.schema")).is_valid(manifest)


def test_a_validity_field_covers_the_leading_axes_of_its_field():
    for field in FIELDS.values():
        if field.valid:
            valid = FIELDS[field.valid]
            assert (valid.dtype, valid.dims) == ("bool", field.dims[: len(valid.dims)]), field.name


def test_the_taxonomy_has_33_grasps_of_which_28_are_classes():
    taxonomy = published("taxonomy")
    assert [grasp["id"] for grasp in taxonomy["grasps"]] == list(range(1, 34))
    assert sorted(taxonomy["classes"]) == sorted(set(range(1, 34)) - {6, 8, 15, 21, 32})


def test_the_skeleton_is_five_chains_from_the_wrist():
    skeleton = published("skeleton")
    assert skeleton["parents"] == [
        -1, 0, 1, 2, 3, 0, 5, 6, 7, 0, 9, 10, 11, 0, 13, 14, 15, 0, 17, 18, 19,
    ]  # fmt: skip
    assert skeleton["joints"][::4] == [
        "wrist", "thumb_tip", "index_tip", "middle_tip", "ring_tip", "little_tip",
    ]  # fmt: skip
