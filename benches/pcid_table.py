"""Prints the table of PCID's results in docs/algorithm.md. Seeds 0 to 99 are for development."""

import itertools

import pcid_fast as pf

SEEDS = range(100, 110)

print("| Lock | α | H | Episodes | Seeds passing | Worst cover ε | Worst value / optimal |")
print("|---|---|---|---|---|---|---|")
for observations, switch_prob, horizon in itertools.product(
    ["bernoulli", "gaussian"], [0, 0.1], [5, 20, 100]
):
    outcomes = []
    for seed in SEEDS:
        env = pf.envs.combination_lock(horizon, observations, 0.1, switch_prob, seed)
        model = pf.PCID(seed=seed).fit(env)
        result = pf.evaluation.evaluate(model, env, seed=seed)
        outcomes.append((result.cover_epsilon, result.value / result.optimal_value))
    passing = sum(gap <= 0.1 and share >= 0.9 for gap, share in outcomes)
    gaps, shares = zip(*outcomes, strict=True)
    print(
        f"| {observations.title()} | {switch_prob} | {horizon} | {model.episodes:,} "
        f"| {passing} of {len(SEEDS)} | {max(gaps):.3f} | {min(shares):.3f} |",
        flush=True,
    )
