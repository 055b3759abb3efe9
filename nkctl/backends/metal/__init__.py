"""The GPUs of a Mac."""
