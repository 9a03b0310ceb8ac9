"""A seeded capture in HOGraspNet's download layout, whose images agree with its labels."""

from hgn_converters.synth.download import SynthSummary, synthesise

__all__ = ["SynthSummary", "synthesise"]
