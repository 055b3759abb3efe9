"""What the kernel should give, in NumPy. It gets the inputs in order."""

import numpy as np


def reference(x):
    x = x.astype(np.float64)
    grown = np.exp(x - x.max(axis=1, keepdims=True))
    return grown / grown.sum(axis=1, keepdims=True)
