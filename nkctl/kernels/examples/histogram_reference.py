"""What the kernel should give, in NumPy. It gets the inputs in order."""

import numpy as np


def reference(x, BINS):
    """A parameter after the inputs gets the template value of its name."""
    bins = np.clip((x.astype(np.float32) * BINS).astype(int), 0, BINS - 1)
    return np.bincount(bins, minlength=BINS)
