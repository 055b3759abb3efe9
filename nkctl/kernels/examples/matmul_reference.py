"""What the kernel should give, in NumPy. It gets the inputs in order."""

import numpy as np


def reference(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)
