"""Capability bits and their pure decoding from snapshots and captures."""
