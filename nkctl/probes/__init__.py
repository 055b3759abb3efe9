"""Throughput modes, work counts, result checks and the sampling loop."""
