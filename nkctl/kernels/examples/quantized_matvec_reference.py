"""What the kernel should give, in NumPy. It gets the inputs in order."""

import numpy as np


def reference(words, scales, biases, x, GROUP):
    """A parameter after the inputs gets the template value of its name."""
    levels = (words[:, :, None] >> np.arange(0, 32, 4)) & 15
    groups = levels.reshape(len(words), -1, GROUP)
    weights = groups * scales.astype(np.float64)[:, :, None] + biases.astype(np.float64)[:, :, None]
    return weights.reshape(len(words), -1) @ x.astype(np.float64)
