"""Runs in processes of their own: stopped, killed, resumed and shared among ranks."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hgn_models import from_pretrained
from hgn_models.rows import distinct
from hgn_models.training.loop import Loop
from support.command import HGN
from support.stores import opened
from support.training import DEVICES, are_equal, as_options, built, small, trained, weights

OPTIONS = "--protocol", "s1", "--set", "steps=40"
SBATCH = Path(__file__).parents[1] / "examples" / "train.sbatch"
# Saves at every step, and is slow enough to be caught in the middle.
SLOW = """
import functools, time
from hgn_models import commands, settings
from hgn_models.training.loop import Loop
from hograspnet_io.cli import main
commands.Machine = functools.partial(settings.Machine, checkpoint_minutes=0)
step = Loop._step
Loop._step = lambda *given: (step(*given), time.sleep(0.1))
main()
"""


def started(command, name, store, run, *options, **variables):
    words = [*command, name, store, "-o", run, *as_options(small(name)), *options]
    return subprocess.Popen(
        list(map(str, words)),
        env=os.environ | {"HF_HUB_OFFLINE": "1"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def wait_for(job, is_ready):
    while not is_ready():
        assert job.poll() is None, job.stdout.read()
        time.sleep(0.02)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "number"), [("hflnet", signal.SIGTERM), ("grasp", signal.SIGKILL)]
)
def test_a_killed_run_ends_with_the_same_weights(name, number, device, store, tmp_path):
    options, run = (*OPTIONS, "--device", device), tmp_path / "killed"
    job = started([sys.executable, "-c", SLOW, "train"], name, store, run, *options, "--workers", 2)
    wait_for(job, (run / "README.md").exists)
    time.sleep(0.5)
    os.killpg(job.pid, number)
    said = job.communicate(timeout=60)[0]
    assert job.returncode == (143 if number == signal.SIGTERM else -9), said
    assert 0 < from_pretrained(run).record.steps < 40
    assert "Resuming after step" in trained(name, store, run, *options).err
    assert trained(name, store, tmp_path / "whole", *options).code == 0
    assert are_equal(weights(run), weights(tmp_path / "whole"))
    assert from_pretrained(run).record == from_pretrained(tmp_path / "whole").record


@pytest.mark.parametrize("feed", ["chunked", "stream"])
def test_the_other_feeds_resume_exactly(feed, store, exported, tmp_path, monkeypatch):
    place, options = (store, ["--chunked"]) if feed == "chunked" else (exported, [])
    options, step = [*options, "--protocol", "s1", "--set", "steps=12", "--workers", 0], Loop._step
    assert trained("hflnet", place, tmp_path / "whole", *options).code == 0

    def interrupted(self, batch):
        step(self, batch)
        if self.record.steps == len(self.loader) + 1:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(Loop, "_step", interrupted)
    assert [trained("hflnet", place, tmp_path / "run", *options).code for _ in "ab"] == [143, 0]
    assert are_equal(weights(tmp_path / "run"), weights(tmp_path / "whole"))


def test_the_slurm_example_runs_two_ranks_and_requeues_them(store, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    (tools / "scontrol").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/asked\n')
    (tools / "scontrol").chmod(0o755)
    path = os.pathsep.join([str(tools), str(Path(HGN).parent), os.environ["PATH"]])
    slurm = {"PATH": path, "SLURM_GPUS_ON_NODE": "2", "SLURM_JOB_ID": "7"}
    options = "--protocol", "s1", "--device", "cpu", "--set", "steps=100000"
    job = started(["bash", SBATCH], "grasp", store, run := tmp_path / "run", *options, **slurm)
    wait_for(job, lambda: any(b"val/" in log.read_bytes() for log in run.glob("logs/*")))
    job.send_signal(signal.SIGUSR1)
    said = job.communicate(timeout=60)[0]
    assert "on 2 x cpu" in said
    assert (tmp_path / "asked").read_text() == "requeue 7\n"
    record = from_pretrained(run).record
    assert record.samples == 4 * record.steps > 0


def test_two_ranks_take_the_steps_that_one_takes(store, tmp_path):
    """One batch is the whole training set, so only the order of the sums differs."""
    ds = opened(store).split("s1", "train")
    keys = distinct(built("grasp", store), ds).frames["key"].to_pylist()[:4]
    options = "--protocol", "s1", "--where", f"key={','.join(keys)}", "--device", "cpu"
    options += "--set", "validation_rows=0"
    launch = sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
    job = started([*launch, "--no-python", HGN, "train"], "grasp", store, tmp_path / "2", *options)
    assert trained("grasp", store, tmp_path / "1", *options).code == 0
    said = job.communicate(timeout=120)[0]
    assert (job.returncode, said.count("3 of 3 steps. `hgn eval`")) == (0, 1), said
    one, two = (weights(tmp_path / name)["classifier.2.weight"] for name in "12")
    assert (one - two).abs().mean() < 1e-5
