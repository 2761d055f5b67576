"""Measures as a user writes them."""

import numpy as np

import sc_ray


@sc_ray.custom_measure("hiss", dimensions=["artifacts"], direction=-1)
def hiss(samples):
    return np.log(np.percentile(np.abs(np.diff(samples)), 10) + 1e-6)


@sc_ray.custom_measure("gap in length", against_reference=True)
def length(samples):
    return len(samples) / 16_000


@sc_ray.custom_measure("nothing")
def nothing(samples):
    return None
