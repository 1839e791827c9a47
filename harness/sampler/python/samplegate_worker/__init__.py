"""Runs a Python sampler for samplegate. Only `serve` may be imported before NumPy is known to be there."""
