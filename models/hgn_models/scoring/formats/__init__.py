"""Files of predictions: ours, which are keyed, and the benchmarks', which go by position."""
