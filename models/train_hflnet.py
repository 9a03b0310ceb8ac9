"""Train and score HFL-Net: `python models/train_hflnet.py STORE RUN [NAME=VALUE...]`.

Copy it and edit it. `hgn train hflnet` is made of the same parts.
"""

import sys

from hgn_models import Machine, evaluate, fit, source
from hgn_models.hflnet import HFLNet
from hgn_models.settings import changed


def main(store: str, run: str, *changes: str) -> None:
    config, training = changed(*HFLNet.presets["tiny"], changes)
    sources = [source(store, "s1")]  # add more, each under its own protocol
    machine = Machine(progress=True)
    model = fit(HFLNet, config, training, sources, run, machine)
    if model.record and model.record.is_finished:
        result = evaluate(model, store, by=["grasp_id", "object_name"], machine=machine)
        result.show()
        result.write(f"{run}/test")


if __name__ == "__main__":
    main(*sys.argv[1:])
