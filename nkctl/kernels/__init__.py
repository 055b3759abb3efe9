"""Users' kernels: their files, running and checking them, the roofline, and tuning."""
