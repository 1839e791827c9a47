"""Drives vLLM's sampler inside a worker."""
