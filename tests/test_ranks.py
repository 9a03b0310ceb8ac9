"""Two real processes, which wait for each other at every step."""

import json
import os
import subprocess
import sys

import pytest
import torch

from hograspnet_io.torch import Loader
from support import coded_dataset as coded

TRAIN = """
import datetime, json, sys
import torch, torch.distributed as dist
import hograspnet_io as hgn
from hograspnet_io.torch import Chunks, Loader

store, port, rank = sys.argv[1], *map(int, sys.argv[2:])
wait = datetime.timedelta(seconds=60)
meeting = dist.TCPStore("127.0.0.1", port, timeout=wait)
dist.init_process_group("gloo", store=meeting, rank=rank, world_size=2, timeout=wait)
dataset = hgn.open(store)[:25].select("key", "rgb").to_torch(16, augment=True)
runs = []
for size, chunked, workers in [(4, False, 0), (1, False, 0), (4, Chunks(megabytes=0.02), 2)]:
    loader = Loader(dataset, size, shuffle=True, chunked=chunked, num_workers=workers)
    for epoch in range(2):
        keys, total = [], 0
        for batch in loader:
            count = torch.tensor(len(batch["rgb"]))
            dist.all_reduce(count)
            keys, total = keys + batch["key"], total + count.item()
        runs.append({"keys": keys, "total": total, "state": loader.state_dict()})
try:
    dataset.chunked()
except hgn.HgnError as error:
    print(json.dumps({"runs": runs, "refusal": str(error)}))
dist.destroy_process_group()
"""


@pytest.mark.skipif(not torch.distributed.is_gloo_available(), reason="no gloo")
def test_two_ranks_neither_hang_nor_repeat_a_row():
    meeting = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    command = [sys.executable, "-c", TRAIN, coded.shared_store(), str(meeting.port)]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [subprocess.Popen([*command, n], stdout=subprocess.PIPE, env=loopback) for n in "01"]
    try:
        first, second = (json.loads(rank.communicate(timeout=120)[0]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert len(first["runs"]) == 6
    for one, other in zip(first["runs"], second["runs"], strict=True):
        assert sorted(one["keys"] + other["keys"]) == sorted(
            coded.opened()[:25].frames["key"].to_pylist()
        )
        assert one["total"] == other["total"] == 25
        assert one["state"] == other["state"]
    assert "Loader(dataset, chunked=True)" in first["refusal"]


def test_a_launchers_variables_count_before_the_group_exists(monkeypatch):
    dataset = coded.opened()[:10].select("key").to_torch()
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert list(Loader(dataset, 3)) == list(Loader(dataset, 3, rank=1, world_size=2))
