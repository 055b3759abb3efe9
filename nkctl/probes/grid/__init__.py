"""The probes of GPU-shaped devices, written once for every dialect."""
