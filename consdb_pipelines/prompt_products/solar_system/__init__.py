"""Input for Solar System Processing, and its daily results."""
