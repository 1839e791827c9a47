"""Drives vLLM's own sampler, unmodified, on a GPU or on the executor."""
