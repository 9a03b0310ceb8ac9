import shutil

import pytest

import hograspnet_io
from support import toy_dataset as toy
from support.command import hgn
from support.source_zips import keys_of

A, B, C = toy.KEYS[7], toy.KEYS[0], toy.KEYS[11]


@pytest.fixture(scope="module")
def toy_store(tmp_path_factory):
    return toy.make_store(tmp_path_factory.mktemp("toy_store"), images=False)


@pytest.fixture(autouse=True)
def folder(toy_store, tmp_path, monkeypatch):
    shutil.copytree(toy_store, tmp_path / "store")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def imported(*arguments):
    result = hgn("split", "store", "listed", *(f"--keys={each}" for each in arguments))
    assert result.code == 0, result.err
    assert "9 rows are in no split" in result.out
    ds = hograspnet_io.open("store")
    return [keys_of(ds.split("listed", split)) for split in ("train", "val", "test")]


FORMS = {
    "plain": f"key,split\n{A},train\n{B},val\n{C},test\n",
    "no header": f"{A},train\n{B},val\n{C},test",
    "spreadsheet": f"\ufeffKey;Split\r\n{A};Train\r\n;\r\n{B};VAL\r\n{C};test\r\n",
    "tabs and old line ends": f"key\tsplit\r{A}\ttrain\r{B}\tval\r{C}\ttest\r",
    "quotes and spaces": f'"key", "split"\n "{A}", "train"\n{B} , val \n{C},test\n',
    "other columns": f",split,note,key\n0,train,,{A}\n1,val,x,{B}\n2,test,,{C}\n",
    "title and comment": f"Our split\n\nkey,split\n# by hand\n{A},train\n{B},val\n{C},test\n",
    "joined files": f"key,split\n{A},train\nkey,split\n{A},train\n{B},val\n{C},test\n",
    "long names": f"{A},training\n{B},validation\n{C},testing\n",
    "backslashes": f"{A},train\n{B},val\n{C},test\n".replace("/", "\\"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_as_people_save_it(folder, form):
    (folder / "a=b.csv").write_bytes(FORMS[form].encode())
    assert imported("a=b.csv") == [[A], [B], [C]]


def test_one_list_for_each_split(folder):
    (folder / "one.txt").write_text(f"{A}\n\n{B}\n")
    (folder / "two.csv").write_text(f"note,key\nhard,{C}\n")
    assert imported("train=one.txt", "TEST=two.csv") == [[B, A], [], [C]]


@pytest.mark.parametrize(
    ("argument", "content", "message"),
    [
        (
            "keys",
            f"{A},train\n{A},test",
            f"line 2: {A} is in test here and in train at keys line 1",
        ),
        ("keys", f"{A},train\n\np3/x,test", "line 3: the store has no key 'p3/x'; 1 of the 2"),
        ("keys", f"key,split\n{A},dev", "line 2: the split is 'dev', not train, val or test"),
        ("keys", f"{A}\n{B}", "SPLIT=FILE"),
        ("test=keys", f"{A},train", "the split is 'train', not test"),
        ("keys", "key,split\n", "no keys are listed"),
        ("keys", "", "no keys are listed"),
        ("keys", f"{A},train".encode("utf-16"), "not UTF-8 text"),
        ("absent", "", "absent: No such file"),
        ("store", "", "store: Is a directory"),
    ],
)
def test_a_bad_list_is_explained_and_changes_nothing(folder, argument, content, message):
    (folder / "keys").write_bytes(content if isinstance(content, bytes) else content.encode())
    before = (folder / "store" / "manifest.json").read_bytes()
    result = hgn("split", "store", "listed", "--keys", argument)
    assert result.code == 1
    assert message in result.err
    assert (folder / "store" / "manifest.json").read_bytes() == before
