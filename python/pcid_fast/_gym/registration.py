"""Registers our environments with Gymnasium."""

PROBLEMS = {
    "LockBernoulli-v0": "bernoulli",
    "LockGaussian-v0": "gaussian",
    "LockDigits-v0": "digits",
    "DiabolicalLock-v0": "diabolical",
    "RandomBlockMDP-v0": "random",
    "PPELock-v0": "ppe",
    "VisualMaze-v0": "maze",
    "Room-v0": "room",
    "TMaze-v0": "t-maze",
}


def register() -> None:
    try:
        import gymnasium
    except ImportError:
        return  # Only what needs it will complain.
    for name, problem in PROBLEMS.items():
        if name not in gymnasium.registry:
            gymnasium.register(
                name,
                entry_point="pcid_fast._gym.exported:SingleEnv",
                vector_entry_point="pcid_fast._gym.exported:VectorisedEnv",
                kwargs={"problem": problem},
            )
