"""Compiling and launching users' kernels on the CPU."""
