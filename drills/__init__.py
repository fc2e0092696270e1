"""Faults under continuous writing, each ending in a comparison with what was written."""
