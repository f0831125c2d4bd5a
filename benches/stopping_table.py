"""Prints the table in docs/stopping.md. Seeds 0 to 99 are for development."""

import time
import warnings

import numpy as np

import pcid_fast as pf

SEEDS = range(100, 105)


def fit(seed, **limit):
    with pf.envs.from_gymnasium("MiniGrid-KeyCorridorS3R3-v0", 40, layout_seed=0) as env:
        began = time.perf_counter()
        model = pf.AdaptivePCID(seed=seed, threads=1, **limit).fit(env)
        return model.episodes, time.perf_counter() - began, model.verdict.value


warnings.simplefilter("ignore", pf.PCIDWarning)
print("| Limit | Episodes | Seconds | Measured value |\n|---|---|---|---|")
for name, value in (("target_return", 0.9), ("max_seconds", 5)):
    columns = np.transpose([fit(seed, **{name: value}) for seed in SEEDS])
    cells = [
        "{1:{0}} ({2:{0}} to {3:{0}})".format(style, np.median(each), each.min(), each.max())
        for each, style in zip(columns, (",.0f", ".1f", ".2f"), strict=True)
    ]
    print(f"| `{name}={value}` | {' | '.join(cells)} |", flush=True)
