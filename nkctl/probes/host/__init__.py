"""Probes for a device whose kernels run on pinned host threads."""
