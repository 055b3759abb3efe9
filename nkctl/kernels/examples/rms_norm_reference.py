"""What the kernel should give, in NumPy. It gets the inputs in order."""

import numpy as np


def reference(x, weight, eps):
    x, weight = x.astype(np.float64), weight.astype(np.float64)
    return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + eps) * weight
