"""Runs a Python sampler from its hashed files, and from no others."""
