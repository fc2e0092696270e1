"""Servers on this machine, and the simulated observatory that the demo, tests and benchmarks use."""
