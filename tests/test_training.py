"""The trainer: what it reads, what it refuses, and what it leaves behind."""

import json
import pickle
import runpy
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hgn_models import from_pretrained
from hgn_models.grasp import GraspClassifier
from hgn_models.hflnet import HFLNet
from hograspnet_io import HgnError
from hograspnet_io.hub import publish
from support.command import hgn
from support.exports import REPO, URL, sorted_keys
from support.stores import opened
from support.training import DEVICES, are_equal, built, small, trained, weights

S1 = "--protocol", "s1"
SCRIPTS = Path(__file__).parents[1] / "models"


@pytest.fixture(scope="module")
def run(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    result = trained("hflnet", store, folder, *S1)
    assert result.code == 0, result.err
    return folder


@pytest.fixture
def seen(monkeypatch):
    """The keys that HFL-Net is given, in training and out of it."""
    keys, outputs = {True: [], False: []}, HFLNet.outputs

    def noting(self, batch):
        keys[self.training] += batch["key"]
        return outputs(self, batch)

    monkeypatch.setattr(HFLNet, "outputs", noting)
    return keys


@pytest.mark.parametrize("split", ["train", "trainval"])
@pytest.mark.parametrize("feed", ["store", "chunked", "stream"])
def test_it_trains_and_validates_on_their_splits_alone(feed, split, seen, store, tmp_path, request):
    place, ds = store, opened(store)
    if feed == "stream":
        request.getfixturevalue("hub")
        publish(store, REPO, streams="crop", workers=1)
        place = URL
    options = "--workers", 0, *S1, *["--chunked"] * (feed == "chunked")
    changes = f"split={split}", "steps=null", "epochs=1", "batch_size=2"
    result = trained("hflnet", place, tmp_path, *options, changes=changes)
    assert result.code == 0, result.err
    own = sorted_keys(ds.split("s1", split))
    assert sorted(pq.read_table(tmp_path / "training_keys.parquet")["key"].to_pylist()) == own
    assert len(set(seen[True]) & set(own)) == len(seen[True]) == len(own) // 2 * 2
    assert set(seen[False]) <= set(sorted_keys(ds.split("s1", "val")))
    assert bool(seen[False]) == (split == "train")
    assert "were trained on" in hgn("eval", tmp_path, store, "--split", "train").err


def test_a_run_has_its_record_and_its_logs(run, store):
    record = json.loads((run / "config.json").read_text())["record"]
    assert (record["steps"], record["preset"], record["training"]["batch_size"]) == (3, "custom", 4)
    assert record["data"][0]["split_sha256"][:12] in hgn("split", store, "s1").out
    logs = EventAccumulator(str(run / "logs")).Reload()
    assert logs.Scalars("train/joints")[-1].step == 3
    logged = logs.Scalars("val/mpjpe_root_mm")[-1].value
    assert logged == pytest.approx(record["validation"]["mpjpe_root_mm"])
    assert "trained on synthetic data" in (run / "README.md").read_text()


def test_eval_gives_what_score_makes_of_its_predictions(run, store, tmp_path):
    kept = "--predictions", tmp_path / "p.npz", "-o", tmp_path / "report"
    ours = json.loads(hgn("eval", run, store, "--json", *kept).out)
    again = json.loads(hgn("score", tmp_path / "p.npz", "--truth", store, *S1, "--json").out)
    for name in "mpjpe_root_mm", "pa_mpjpe_mm", "add_mm":
        assert ours[name] == pytest.approx(again[name], rel=1e-5)
    assert "mpjpe_mm" not in ours
    assert any("position comes from that box" in each for each in ours["caveats"])
    assert "as an .npz" in hgn("eval", run, store, "--predictions", run / "README.md").err
    assert list((tmp_path / "report").glob("*.png"))


def test_rows_that_were_trained_on_are_refused_under_any_protocol(run, store):
    refused = hgn("eval", run, store, "--protocol", "s0")
    assert "were trained on, such as" in refused.err
    assert "inflated" in hgn("eval", run, store, "--protocol", "s0", "--allow-leak").out


def test_a_model_of_labels_is_refused_on_s2(store, tmp_path):
    assert "from other cameras" in trained("grasp", store, tmp_path, "--protocol", "s2").err
    assert not list(tmp_path.iterdir())
    assert trained("grasp", store, tmp_path, "--protocol", "s2", "--allow-leak").code == 0
    assert "from other cameras" in hgn("eval", tmp_path, store).err
    assert trained("hflnet", store, tmp_path / "pixels", "--protocol", "s2").code == 0


def test_one_stores_training_rows_may_not_be_anothers_test_rows(store, tmp_path):
    result = trained("hflnet", store, tmp_path, store, "--protocol", "s0,s1")
    assert "were trained on" in result.err


def test_a_finished_run_stays_and_other_settings_are_refused(run, store):
    before = weights(run)
    assert "3 of 3 steps" in trained("hflnet", store, run, *S1).out
    assert "whose seed is 0, not 1" in trained("hflnet", store, run, *S1, changes=["seed=1"]).err
    assert "whose data is s1 train" in trained("hflnet", store, run, "--protocol", "s3").err
    assert "whose model is hflnet" in trained("grasp", store, run, *S1).err
    assert are_equal(weights(run), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "epoch=3"], "Names: epochs"),
        (["--set", "batch_size=0"], ">= 1 - at `batch_size`"),
        (["--set", "split=test"], "at `split`"),
        (["--set", "model.depths=1,1"], "three values each"),
        (["--set", "batch_size=5000"], "Lower batch_size"),
        (["--set", "model.backbone=microsoft/resnet-18"], "write hf://microsoft/resnet-18"),
        (["--set", "precision=fp16", "--device", "cpu"], "needs a GPU"),
        (["--set", "learning_rate=1e9"], "no longer finite"),
        (["--preset", "huge"], "tiny, paper"),
        (["--protocol", "s0,s1"], "one for each of the 1 stores"),
        (["--protocol", "s9"], "No protocol is named"),
        (["--where", "subject=74", *S1], "has no row in train"),
        (["--cache"], "hgn derive"),
    ],
)
def test_a_mistake_is_named(options, message, store, tmp_path):
    assert message in trained("hflnet", store, tmp_path, *options).err
    assert not (tmp_path / "config.json").exists()


def test_a_folder_of_other_files_is_left_alone(store, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert "holds other files" in trained("grasp", store, tmp_path).err
    with pytest.raises(HgnError, match="of its own"):
        built("grasp", store).save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"


class Hostile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "training_keys.parquet"])
def test_a_damaged_or_hostile_file_is_named(name, run, store, tmp_path):
    own = shutil.copytree(run, tmp_path / "run")
    for data in (run / name).read_bytes()[:200], pickle.dumps(Hostile(tmp_path / "ran")):
        (own / name).write_bytes(data)
        assert f"{name} is damaged" in hgn("eval", own, store).err
    torch.save({"identity": Hostile(tmp_path / "ran")}, own / "checkpoint.pt")
    assert "checkpoint.pt is damaged" in trained("hflnet", store, own, *S1).err
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_is_told_apart(tmp_path):
    (tmp_path / "config.json").write_text('{"format": "hgn-model", "format_version": 2}')
    with pytest.raises(HgnError, match="Upgrade"):
        from_pretrained(tmp_path)


def test_a_model_goes_to_the_hub_privately_and_comes_back(run, store, hub):
    model = from_pretrained(run)
    assert model.push_to_hub("lab/net") == "hf://lab/net"
    assert hub.repos["lab/net"].private
    assert are_equal(HFLNet.from_pretrained("hf://lab/net").state_dict(), model.state_dict())
    assert "were trained on" in hgn("eval", "hf://lab/net", store, "--split", "train").err
    with pytest.raises(HgnError, match="holds hflnet, not grasp"):
        GraspClassifier.from_pretrained("hf://lab/net")
    model.push_to_hub("lab/open", private=False)
    with pytest.raises(HgnError, match="is public"):
        model.push_to_hub("lab/open")
    with pytest.raises(HgnError, match="cannot get config"):
        from_pretrained("hf://lab/none")


@pytest.mark.parametrize("name", ["grasp", "hflnet"])
@pytest.mark.parametrize("device", DEVICES)
def test_mixed_precision_stays_near_single(name, device, store, tmp_path):
    found = []
    for precision in "fp32", "bf16", *["fp16"] * (device == "cuda"):
        changes = [f"precision={precision}", "learning_rate=1e-5"]
        result = trained(
            name, store, tmp_path / precision, *S1, "--device", device, changes=changes
        )
        assert result.code == 0, result.err
        found.append(from_pretrained(tmp_path / precision).record.validation["vertices"])
    assert found == pytest.approx([found[0]] * len(found), rel=0.05)


@pytest.mark.parametrize("name", ["grasp", "hflnet"])
def test_the_reference_script_runs(name, store, tmp_path):
    runpy.run_path(SCRIPTS / f"train_{name}.py")["main"](str(store), str(tmp_path), *small(name))
    assert json.loads((tmp_path / "test" / "result.json").read_text())


def test_the_papers_schedule_falls_every_fifth_epoch():
    training = HFLNet.presets["paper"][1]
    rates = [training.rate(step, 10) for step in (0, 49, 50, 399)]
    assert rates == pytest.approx([1e-4, 1e-4, 7e-5, 1e-4 * 0.7**7])
    assert (training.length(10), training.batch_size, training.split) == (400, 64, "trainval")
