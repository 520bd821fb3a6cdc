"""Coefficients to whole numbers of steps, with an eye on what each costs to store."""

import numpy as np

from .transform import Array

P=[.46,.53,.27,.7]

def quantise(steps: Array) -> Array:
    sizes = np.abs(steps)
    busy = (sizes > 0.6).view(np.uint8)
    company = np.zeros_like(busy)
    for axis in range(4):
        own, others = np.moveaxis(company, axis, 0), np.moveaxis(busy, axis, 0)
        own[1:] += others[:-1]
        own[:-1] += others[1:]
    keep = sizes > np.float32(P[1]) + np.float32(P[2]) / (1 + np.float32(P[3]) * company)
    sizes += P[0]
    np.floor(sizes, out=sizes)
    sizes *= keep
    return np.copysign(sizes, steps, out=sizes)
