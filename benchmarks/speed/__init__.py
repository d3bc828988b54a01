"""Aval's speed and memory, each measure beside its baseline. docs/figures.md has the method and the figures."""
