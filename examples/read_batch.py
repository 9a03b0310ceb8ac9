"""Read a batch of training rows: python examples/read_batch.py STORE"""

import sys

import hograspnet_io as hgn

train = hgn.open(sys.argv[1]).split("s0", "train").select("rgb", "depth", "joints_3d", "grasp_id")
print(train)
for name, values in train.read(range(8)).items():
    print(f"{name:10} {values.dtype!s:8} {values.shape}")
