"""Factories that misbehave in a sweep's workers."""

import os

import pcid_fast as pf


def moody(horizon):
    if horizon == 2:
        raise RuntimeError("no horizon of 2")
    if horizon == 3:
        os._exit(9)
    return pf.envs.combination_lock(horizon, "gaussian")
