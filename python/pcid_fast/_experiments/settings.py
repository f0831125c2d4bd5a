"""The settings of one run. Each is both a command-line flag and a key of a sweep's grid."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pcid_fast import _checks
from pcid_fast._checks import PCIDError
from pcid_fast._kernels import BACKENDS
from pcid_fast._learners.adaptive import CONFIDENCE_RANGE, MAX_SECONDS, MIN_EPSILON, AdaptivePCID
from pcid_fast._learners.kmeans import KMeansPCID
from pcid_fast._learners.learner import Learner
from pcid_fast._learners.pcid import MAX_CLUSTERING, MAX_SAMPLE, PCID
from pcid_fast._model.regression import REGRESSORS
from pcid_fast.baselines._tabular import SCHEDULES, OracleQ, QLearning, TabularLearner
from pcid_fast.envs._emissions import MAX_NOISE

Settings = dict[str, Any]

BUILT_IN_ENVS = (
    "lock-bernoulli",
    "lock-gaussian",
    "lock-digits",
    "diabolical-lock",
    "ppe-lock",
    "random-block-mdp",
    "visual-maze",
    "room",
    "t-maze",
    "tiger",
    "cheese-maze",
)
LEARNERS: dict[str, type[Learner | TabularLearner]] = {
    "pcid": PCID,
    "adaptive": AdaptivePCID,
    "pcid-kmeans": KMeansPCID,
    "oracle-q": OracleQ,
    "q-learning": QLearning,
}
DECODING_ALGORITHMS = [name for name, kind in LEARNERS.items() if issubclass(kind, Learner)]
DEFAULT_HORIZON = 20

_OTHER_ENVS = "a Gymnasium id such as FrozenLake-v1", "FILE.pomdp", "package.module:factory"
_CALLABLE = r"\w[\w.]*:\w[\w.]*"
_NOISY_ENVS = (
    "lock-gaussian",
    "random-block-mdp",
    "visual-maze",
    "room",
    "t-maze",
    "tiger",
    "cheese-maze",
)
_SWITCHING_ENVS = "lock-bernoulli", "lock-gaussian", "lock-digits"
_ALWAYS_IN_KEYS = "switch_prob", "noise", "regressor"
"""Where these do nothing, their defaults are accepted, and stand in a run's key."""

Check = Callable[[str, Any], Any]


@dataclass(frozen=True)
class Option:
    name: str
    kind: type
    default: Any
    check: Check
    help: str
    algorithms: Collection[str] = ()
    """The algorithms whose constructor takes this setting. Empty for the run's own settings."""
    envs: Collection[str] = ()
    """The environments that read this setting. Empty if all do."""


def _whole(low: int, high: int | None = None) -> Check:
    return lambda name, value: _checks.integer(name, value, low, high)


def _real(low: float, high: float, above: bool = False) -> Check:
    return lambda name, value: _checks.number(name, value, low, high, above=above)


def _one_of(options: Collection[str]) -> Check:
    return lambda name, value: _checks.choice(name, value, options)


def _keywords(name: str, value: Any) -> dict[str, Any] | None:
    """As a record will hold them, so that a run has the same key however they were given."""
    if value is None:
        return None
    if not isinstance(value, Mapping) or not all(str(key).isidentifier() for key in value):
        raise PCIDError(f"{name} must be a table of keywords and their values, not {value!r}.")
    try:
        return json.loads(json.dumps(dict(value), allow_nan=False, sort_keys=True)) or None
    except (TypeError, ValueError) as error:
        raise PCIDError(
            f"{name} can hold only text, numbers, booleans and lists: {error}."
        ) from None


def _auto_yes_no(name: str, value: Any) -> bool | None:
    """The default is None, so that a run with "auto" has the key of one without the setting."""
    answers = {"auto": None, "yes": True, "no": False}
    if value is None or isinstance(value, bool):
        return value
    return answers[
        _checks.choice(name, value.lower() if isinstance(value, str) else value, answers)
    ]


def _env_name(name: str, value: Any) -> str:
    """A Gymnasium id gets its prefix, so that a run has one key however it was named."""
    if isinstance(value, str) and (
        is_pomdp_file(value) or re.fullmatch(f"gym:.+|{_CALLABLE}", value)
    ):
        return value
    if isinstance(value, str) and re.fullmatch(r".+(-v|/)\d+", value):
        return f"gym:{value}"
    return _checks.choice(name, value, (*BUILT_IN_ENVS, *_OTHER_ENVS))


def _algorithm_name(name: str, value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(_CALLABLE, value):
        return value
    return _checks.choice(name, value, (*LEARNERS, "package.module:Class"))


def is_pomdp_file(env: str) -> bool:
    return env.lower().endswith(".pomdp")


# fmt: off
_OPTIONS = (
    Option("env", str, "lock-bernoulli", _env_name,
           ", ".join((*_OTHER_ENVS, *BUILT_IN_ENVS))),
    Option("algorithm", str, None, _algorithm_name,
           f"{', '.join(LEARNERS)} or module:Class (default: adaptive, or pcid on its two locks)"),
    Option("horizon", int, None, _whole(1, _checks.MAX_HORIZON),
           f"steps in an episode (default: the task's time limit, or {DEFAULT_HORIZON} for ours)"),
    Option("seed", int, 0, _whole(0, _checks.MAX_SEED), "fixes the layout and the learner"),
    Option("layout_seed", int, None, _whole(0, _checks.MAX_SEED),
           "fixes the layout alone; for gym:ID it is the seed of every reset"),
    Option("switch_prob", float, 0.1, _real(0, 1), "the locks' α", envs=_SWITCHING_ENVS),
    Option("noise", float, 0.1, _real(0, MAX_NOISE),
           f"σ of {', '.join(_NOISY_ENVS)}", envs=_NOISY_ENVS),
    Option("env_option", str, None, _keywords,
           "a keyword for the environment, such as is_slippery=false; repeatable"),
    Option("max_episodes", int, None, _whole(1, _checks.MAX_EPISODES), "the budget of episodes"),
    Option("threads", int, None, _whole(1, _checks.MAX_THREADS),
           "threads for one fit (default: every core allowed)"),
    Option("workers", int, None, _whole(1, _checks.MAX_THREADS),
           "processes that step a Gymnasium environment's copies (default: none)"),
    Option("backend", str, "native", _one_of(BACKENDS), "native or numpy"),
    Option("regressor", str, "linear", _one_of(REGRESSORS), "linear or mlp",
           DECODING_ALGORITHMS),
    Option("max_states", int, None, _whole(1, _checks.MAX_STATES),
           "the most states at one level", DECODING_ALGORITHMS),
    Option("n_regression", int, None, _whole(1, MAX_SAMPLE), "the paper's N_g", ["pcid"]),
    Option("n_clustering", int, None, _whole(1, MAX_CLUSTERING), "the paper's N_φ", ["pcid"]),
    Option("n_transitions", int, None, _whole(1, MAX_SAMPLE), "the paper's N_p", ["pcid"]),
    Option("threshold", float, 1.0, _real(0, 1e30, above=True), "the paper's τ", ["pcid"]),
    Option("epsilon", float, 0.1, _real(MIN_EPSILON, 1), "the cover's accuracy", ["adaptive"]),
    Option("stationary", str, None, _auto_yes_no,
           "whether all levels share one model: auto (the default), yes or no", ["adaptive"]),
    Option("confidence", float, None, _real(*CONFIDENCE_RANGE),
           "go on until an outcome of chance epsilon is this sure to be found", ["adaptive"]),
    Option("max_seconds", float, None, _real(0, MAX_SECONDS, above=True),
           "end in about this time, with a measured plan", ["adaptive"]),
    Option("target_return", float, None, _real(-math.inf, math.inf),
           "end once a plan earns this much on fresh episodes", ["adaptive"]),
    Option("batch_size", int, 300, _whole(1, MAX_SAMPLE), "episodes a level", ["pcid-kmeans"]),
    Option("n_clusters", int, 3, _whole(1, _checks.MAX_STATES), "k-means' k", ["pcid-kmeans"]),
    Option("min_cluster_size", int, 30, _whole(1, MAX_SAMPLE),
           "k is lowered while a cluster is smaller", ["pcid-kmeans"]),
    Option("learning_rate", float, 0.1, _real(0, 1, above=True), "the constant step size",
           ["oracle-q", "q-learning"]),
    Option("bonus", float, 1e-4, _real(0, 1e30), "the weight of optimism", ["oracle-q"]),
    Option("schedule", str, "constant", _one_of(SCHEDULES),
           "the step size: constant, or harmonic as in Jin et al.", ["oracle-q"]),
    Option("exploration_fraction", float, 0.01, _real(0, 1, above=True),
           "the share of the budget over which ε falls", ["q-learning"]),
)
# fmt: on
OPTIONS = {option.name: option for option in _OPTIONS}


def default_algorithm(env: str) -> str:
    """The published algorithm's settings suit only the paper's locks."""
    return "pcid" if env in ("lock-bernoulli", "lock-gaussian") else "adaptive"


def applies(name: str, algorithm: str, env: str) -> bool:
    option = OPTIONS[name]
    return algorithm in (option.algorithms or [algorithm]) and env in (option.envs or [env])


def require_used(name: str, value: Any, others: str, spell: Callable[[str], str] = str) -> None:
    """For a setting that does not apply to `others`."""
    option = OPTIONS[name]
    if name not in _ALWAYS_IN_KEYS or value != option.default:
        users = " and ".join(option.envs or option.algorithms)
        raise PCIDError(f"{spell(name)} is a setting of {users}, not of {others}.")


def key_of(settings: Settings) -> str:
    """Leaves out what is None, so that a setting added later does not change old runs' keys."""
    given = {name: OPTIONS[name].default for name in _ALWAYS_IN_KEYS}
    given |= {name: value for name, value in settings.items() if value is not None}
    return "run-" + hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:24]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def problem_flags(settings: Settings) -> tuple[str, ...]:
    """The flags that choose the problem, for a checkpoint to be known by."""
    names = "env", "layout_seed", "switch_prob", "noise"
    options = (settings["env_option"] or {}).items()
    return (
        *(f"{flag(name)} {settings[name]}" for name in names if settings[name] is not None),
        *(f"--env-option {key}={value!r}" for key, value in options),
    )


def complete(given: Mapping[str, Any], spell: Callable[[str], str] = str) -> Settings:
    """Checks `given` and fills in every other setting. One that does not apply is None.

    Args:
        spell: How a setting's name appears in messages.
    """
    checked = {name: OPTIONS[name].check(spell(name), value) for name, value in given.items()}
    env = checked.get("env", OPTIONS["env"].default)
    algorithm = checked.setdefault("algorithm", default_algorithm(env))
    for name, value in checked.items():
        if not applies(name, algorithm, env):
            require_used(name, value, env if OPTIONS[name].envs else algorithm, spell)
    settings: Settings = {
        name: checked.get(name, option.default) if applies(name, algorithm, env) else None
        for name, option in OPTIONS.items()
    }
    if env in BUILT_IN_ENVS or is_pomdp_file(env):
        settings["horizon"] = settings["horizon"] or DEFAULT_HORIZON
    return settings
