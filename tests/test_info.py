import json
import zipfile

import pytest

import hograspnet_io
from hgn_converters import convert
from support import source_zips as source
from support.command import hgn


def lines_of(store):
    result = hgn("info", store)
    assert result.code == 0, result.err
    return [" ".join(line.split()) for line in result.out.splitlines()]


def summary_of(store):
    return json.loads(hgn("info", store, "--json").out)


def rewritten_labels(capture, folder, change):
    """Copy subject 1's labels, passing each file's position and bytes through `change`."""
    (path,) = source.archives(capture, 1, 2)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(folder / path.name, "w") as new:
        for position, name in enumerate(old.namelist()):
            new.writestr(name, change(position, old.read(name)))
        return folder / path.name, old.namelist()


def test_json_agrees_with_the_sources_and_the_disk(store, capture):
    summary, rows = summary_of(store), list(map(source.facts, source.source_keys(capture)))
    files = [path for path in store.rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert summary["rows"] == sum(summary["parts"].values()) == len(rows)
    for name in ("subject", "sequence", "camera", "grasp_id"):
        assert summary["distinct"][name] == len({row[name] for row in rows})
    assert summary["fields"]["rgb"]["streams"] == {"crop": len(rows), "full": len(rows)}
    assert summary["fields"]["joints_3d"]["shape"] == [1, 21, 3]
    assert summary["splits"] == json.loads(hgn("split", store, "--json").out)
    assert {path.name for path in capture.glob("*.zip")} <= set(summary["sources"])
    assert (summary["complete"], summary["synthetic"], len(summary["meshes"])) == (True, True, 30)
    assert summary["files"] == len(files)
    assert summary["bytes"] == sum(path.stat().st_size for path in files)


def test_the_text_says_synthetic_and_gives_shapes(store, capture):
    lines, rows = lines_of(store), len(source.source_keys(capture))
    assert "Synthetic yes: nothing here was captured" in lines
    assert f"joints_3d float64 1 x 21 x 3 m camera {rows}" in lines
    assert f"rgb (crop) uint8 480 x 640 x 3 image {rows}" in lines
    assert not any("INCOMPLETE" in line or "hgn gc" in line for line in lines)


def test_released_data_is_not_synthetic_and_its_distortion_is_unverified(capture, tmp_path):
    def unmark(_, data):
        return data.replace(b"hgn synthetic capture", b"grasp")

    convert(rewritten_labels(capture, tmp_path, unmark)[0], tmp_path / "store", workers=1)
    text, summary = "\n".join(lines_of(tmp_path / "store")), summary_of(tmp_path / "store")
    assert (summary["synthetic"], summary["distortion"]) == (False, "unverified")
    assert "Distortion unverified. The labels follow a pinhole model" in text
    assert "Licence Non-commercial" in text
    assert "Synthetic" not in text


def test_a_failed_conversion_and_then_skipped_rows_are_shown(capture, tmp_path):
    damaged, names = rewritten_labels(capture, tmp_path, lambda n, data: data if n else b"{")
    store = tmp_path / "store"
    with pytest.raises(hograspnet_io.HgnError):
        convert([damaged, *source.archives(capture, 10, 2)], store, workers=1)
    assert not summary_of(store)["complete"]
    assert any(line.startswith("INCOMPLETE: converting S01") for line in lines_of(store))
    with pytest.warns(UserWarning, match="S01"):
        hograspnet_io.open(store)

    convert(damaged, store, workers=1, skip_bad=True)
    summary = summary_of(store)
    assert (summary["complete"], summary["skipped_rows"]) == (True, 1)
    assert any(line.startswith(f"{damaged.name}: {names[0]}: ") for line in lines_of(store))
    assert [fault.member for fault in hograspnet_io.open(store).skipped] == names[:1]


def test_a_store_in_which_nothing_has_finished(capture, tmp_path):
    damaged, _ = rewritten_labels(capture, tmp_path, lambda n, data: b"{")
    store = tmp_path / "store"
    with pytest.raises(hograspnet_io.HgnError):
        convert(damaged, store, workers=1)
    assert lines_of(store)[0].startswith("INCOMPLETE: no conversion has finished")
    assert (summary_of(store)["rows"], summary_of(store)["complete"]) == (0, False)
    assert "has no rows" in hgn("split", store).err
    with pytest.raises(hograspnet_io.HgnError, match="has no rows"):
        hograspnet_io.open(store)


def test_unlisted_files_are_counted_and_left(own_store):
    stray = own_store / "parts" / "S01" / "stray"
    stray.write_bytes(b"12345")
    assert summary_of(own_store)["unlisted"] == {"files": 1, "bytes": 5}
    assert "1 file superseded or half-staged. `hgn gc` deletes them," in lines_of(own_store)
    assert stray.exists()


def test_a_folder_that_is_no_store(tmp_path):
    result = hgn("info", tmp_path)
    assert (result.code, result.out) == (1, "")
    assert "not a store" in result.err
