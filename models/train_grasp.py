"""Train and score the grasp classifier: `python models/train_grasp.py STORE RUN [NAME=VALUE...]`.

Copy it and edit it. `hgn train grasp` is made of the same parts.
"""

import sys

import hograspnet_io as hgn
from hgn_models import Machine, evaluate, fit, source
from hgn_models.grasp import GraspClassifier
from hgn_models.settings import changed


def main(store: str, run: str, *changes: str) -> None:
    config, training = changed(*GraspClassifier.presets["tiny"], changes)
    rows = hgn.open(store).where(hand_valid=True)  # any view will do
    machine = Machine(progress=True)
    model = fit(GraspClassifier, config, training, [source(rows, "s1")], run, machine)
    if model.record and model.record.is_finished:
        result = evaluate(model, rows, machine=machine)
        result.show()
        result.write(f"{run}/test")  # with the confusion matrix


if __name__ == "__main__":
    main(*sys.argv[1:])
