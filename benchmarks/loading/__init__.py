"""The parts of the loader benchmark, which `load.py` runs."""
