"""Workers, clusters and kills make no difference to the result."""

import os
import random
import signal
import subprocess
import sys
import time

import pytest
from distributed import LocalCluster

from hgn_converters import convert
from hograspnet_io import HgnError
from support.archives import files_of, write_tar
from support.command import HGN, hgn
from support.stores import content, manifest_of, snapshot


def start(source, store, workers):
    """Start a conversion, and return once it has begun to write."""
    command = [HGN, "convert", source, "-o", store, "--workers", str(workers), "--quiet"]
    job = subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True)
    while job.poll() is None and not list(store.glob("staging/run-*/*")):
        time.sleep(0.005)
    return job


def wait_for_a_shard(job, store):
    while job.poll() is None and not list(store.glob("staging/part-*/*.shard")):
        time.sleep(0.005)


def test_any_number_of_workers_writes_the_same_bytes(capture, store, tmp_path):
    convert(capture, tmp_path, workers=3)
    assert snapshot(tmp_path) == snapshot(store)


def test_cluster_on_loopback(capture, store, tmp_path):
    with LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        result = hgn("convert", capture, "-o", tmp_path, "--scheduler", cluster.scheduler_address)
        tasks_run = cluster.scheduler.n_tasks
    assert result.code == 0
    assert tasks_run > 20
    assert content(tmp_path) == content(store)


@pytest.mark.parametrize(("packing", "workers"), [("zips", 2), ("tar.gz", 1)])
def test_kills_at_random_moments(packing, workers, capture, store, tmp_path):
    """Ten kills for each packing, spread over the run. Each starts from an earlier commit."""
    source = capture
    if packing == "tar.gz":
        table = {path.name: path.read_bytes() for path in capture.glob("*.csv")}
        source = write_tar(tmp_path / "all.tar.gz", files_of(*capture.glob("*.zip")) | table)

    def begun(name):
        convert(capture.glob("*S1_2_*"), tmp_path / name, workers=1)
        return content(tmp_path / name), start(source, tmp_path / name, workers)

    _, job = begun("timed")
    started = time.monotonic()
    job.communicate()
    duration, expected = time.monotonic() - started, content(store)
    moments, interrupted = random.Random(packing), 0
    for number in range(10):
        before, job = begun(str(number))
        time.sleep((number + moments.random()) / 10 * duration)
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)
        job.communicate()
        seen = content(tmp_path / str(number))
        assert seen in (before, expected)
        interrupted += seen == before
        convert(source, tmp_path / str(number), workers=1)
        assert content(tmp_path / str(number)) == expected
        assert hgn("verify", tmp_path / str(number), "--workers", 1).code == 0
    assert interrupted


def test_resuming_does_not_encode_again(capture, tmp_path):
    job = start(capture, tmp_path, 1)
    while job.poll() is None and not list(tmp_path.glob("staging/part-S10/*.shard")):
        time.sleep(0.005)
    job.kill()
    job.communicate()
    with pytest.raises(HgnError, match="again to resume"):
        manifest_of(tmp_path)
    done = {path: path.stat().st_mtime_ns for path in (tmp_path / "parts/S01").rglob("*")}
    convert(capture, tmp_path, workers=1)
    assert done == {path: path.stat().st_mtime_ns for path in (tmp_path / "parts/S01").rglob("*")}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_the_command(number, capture, tmp_path):
    # Tests run in the background ignore SIGINT, and the command would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    job = start(capture, tmp_path, 2)
    signal.signal(signal.SIGINT, before)
    wait_for_a_shard(job, tmp_path)
    job.send_signal(number)
    # This returns only when every process that shares the pipe has ended.
    _, err = job.communicate(timeout=60)
    assert job.returncode != 0
    assert "Traceback" not in err


def run_script(tmp_path, *lines):
    """A second thread rules out forking, so the workers are spawned and import the script."""
    head = [
        "import threading, time",
        "from hgn_converters import convert",
        "threading.Thread(target=time.sleep, args=(99,), daemon=True).start()",
    ]
    (tmp_path / "script.py").write_text("\n".join([*head, *lines]))
    command = [sys.executable, "script.py"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)


def test_spawned_workers(capture, store, tmp_path):
    call = f"convert({str(capture)!r}, 'store', workers=2)"
    assert run_script(tmp_path, f"if __name__ == '__main__': {call}").stderr == ""
    assert content(tmp_path / "store") == content(store)


def test_script_without_a_main_guard_is_told_so(capture, tmp_path):
    run = run_script(tmp_path, f"convert({str(capture)!r}, 'store', workers=2)")
    assert 'under `if __name__ == "__main__":`' in run.stderr
