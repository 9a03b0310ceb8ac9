"""Reading and registering model files."""

import io
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hograspnet_io import HgnError
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.hands import ModelMissingError, load_model
from hograspnet_io.hands.files import read_arrays
from hograspnet_io.safe_pickle import array_of, read_pickle
from support.command import hgn
from support.model_files import mano_arrays, official_pickle, smpl_arrays, write_mano
from support.stores import snapshot

pytestmark = pytest.mark.usefixtures("models")


def npz(arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5, "npz", "saved again"])
def test_every_way_of_saving_gives_the_same_arrays(protocol):
    arrays = mano_arrays()
    writers = {"npz": npz, "saved again": lambda content: pickle.dumps(content, 2)}
    data = writers.get(protocol, lambda content: official_pickle(content, protocol))(arrays)
    kind, found = read_arrays(data)
    assert (kind, found.keys()) == ("mano", arrays.keys())
    for key, values in arrays.items():
        assert_array_equal(found[key], values, key)


def test_numpy_needs_neither_torch_nor_chumpy_nor_scipy(tmp_path):
    script = (
        "import sys; from hograspnet_io.hands import load_model; "
        "load_model('mano', path=sys.argv[1])([0] * 45); "
        "print({'torch', 'chumpy', 'scipy', 'numba'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, write_mano(tmp_path) / "MANO_RIGHT.pkl"]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_the_official_zip_registers_both_hands_once(tmp_path, models):
    with pytest.raises(ModelMissingError, match=r"https://mano.is.tue.mpg.de.*hgn models"):
        load_model("mano")
    assert "mano-left     missing" in hgn("models").out
    with zipfile.ZipFile(tmp_path / "mano_v1_2.ZIP", "w") as archive:
        for file in write_mano(tmp_path / "files").iterdir():
            archive.write(file, f"mano_v1_2/models/{file.name}")
            archive.writestr(f"__MACOSX/mano_v1_2/models/._{file.name}", b"\0\5")
        archive.writestr("mano_v1_2/models/SMPLH_male.pkl", b"not read")
    before = snapshot(tmp_path / "files")
    result = hgn("models", tmp_path / "mano_v1_2.ZIP")
    assert "mano-left     registered" in result.out
    assert "smpl.is.tue.mpg.de" in result.out
    from_zip = snapshot(models)
    assert hgn("models", tmp_path).code == 0
    assert (snapshot(models).keys(), snapshot(tmp_path / "files")) == (from_zip.keys(), before)
    for side in ("right", "left"):
        assert_array_equal(load_model("mano", side).template, mano_arrays(side)["v_template"])


def test_smpl_is_found_by_either_name_and_a_renamed_file_by_option(tmp_path):
    data = official_pickle(smpl_arrays())
    (tmp_path / "basicModel_f_lbs_10_207_0_v1.0.0.pkl").write_bytes(data)
    (tmp_path / "내 모델.pkl").write_bytes(data)
    assert "smpl-female from" in hgn("models", tmp_path).out
    assert "say which it is with --as" in hgn("models", tmp_path / "내 모델.pkl").err
    assert (
        "it is SMPL, not MANO" in hgn("models", tmp_path / "내 모델.pkl", "--as", "mano-left").err
    )
    assert hgn("models", tmp_path / "내 모델.pkl", "--as", "SMPL-neutral").code == 0
    assert load_model("smpl").sha256 == load_model("smpl", gender="female").sha256


def test_two_different_files_of_one_model_or_the_wrong_side_are_refused(tmp_path, models):
    write_mano(tmp_path / "a"), write_mano(tmp_path / "b", seed=1)
    assert "differ, and both are mano-left" in hgn("models", tmp_path).err
    assert not models.exists()
    with pytest.raises(HgnError, match="this is mano-left, not mano-right"):
        load_model("mano", path=tmp_path / "a" / "MANO_LEFT.pkl")


def changed(**arrays):
    return pickle.dumps(mano_arrays() | arrays)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "not a whole pickle"),
        (lambda: b"<!DOCTYPE html><html>Please sign in", "not a whole pickle"),
        (lambda: official_pickle(mano_arrays())[:-9999], "not a whole pickle"),
        (lambda: npz(mano_arrays())[:-99], "not an .npz"),
        (lambda: npz(mano_arrays() | {"f": np.array([{}])}), "not an .npz of plain arrays"),
        (lambda: pickle.dumps([1, 2]), "it has no 'v_template'"),
        (lambda: changed(f=np.array([{}])), "'f': it is not an array of numbers"),
        (lambda: changed(f=np.full((9, 3), 778)), "names a vertex"),
        (lambda: changed(v_template=np.zeros((6890, 3))), "(6890, 3), where MANO has (778, 3)"),
        (lambda: changed(hands_mean=np.full(45, np.nan)), "finite numbers"),
        (lambda: changed(weights=np.ones((778, 16))), "do not add up to 1"),
        (lambda: changed(kintree_table=np.full((2, 16), 9)), "parents before their children"),
    ],
)
def test_a_bad_file_gets_one_error_and_replaces_nothing(tmp_path, models, content, cause):
    hgn("models", write_mano(tmp_path, ["right"]))
    before = snapshot(models)
    (tmp_path / "MANO_RIGHT.pkl").write_bytes(content())
    result = hgn("models", tmp_path / "MANO_RIGHT.pkl")
    assert result.code == 1
    assert all(text in result.err for text in ("MANO_RIGHT.pkl: ", cause, "mano.is.tue.mpg.de"))
    assert snapshot(models) == before


def test_a_pickle_cannot_run_code(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "MANO_RIGHT.pkl").write_bytes(changed(extra=Hostile()))
    assert "it would run posix.mkdir, which is not allowed" in hgn("models", tmp_path).err
    assert not (tmp_path / "ran").exists()


def test_a_pickle_cannot_make_an_array_of_pointers():
    class Pointers:
        def __reduce__(self):
            return np.ndarray, ((1,), np.dtype(object), b"\1" * 8)

    with pytest.raises(DamagedMemberError, match="not an array of numbers"):
        array_of(read_pickle(pickle.dumps(Pointers())))


def test_damaged_bytes_give_our_error_or_an_array():
    arrays = {name: np.ones((2, 3, 2)) for name in ("shapedirs", "v_template")}
    data = official_pickle(arrays | {"J_regressor": np.eye(2)})
    draw, refused = np.random.default_rng(0), 0
    for _ in range(1500):
        damaged = bytearray(data)
        damaged[draw.integers(len(data))] = draw.integers(113)
        try:
            found = read_pickle(bytes(damaged))
            for key in ("shapedirs", "J_regressor"):
                array_of(found.get(key) if isinstance(found, dict) else None)
        except DamagedMemberError:
            refused += 1
    assert 300 < refused < 1500
