"""How far a model can be trusted."""

from dataclasses import dataclass

from pcid_fast import _checks


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with a model, or may be."""

    kind: str
    """A name that stays the same between releases, such as "no_reward"."""
    level: int | None
    """The first level where it shows, or None if it belongs to no level."""
    message: str
    """The cause and the remedy."""


@dataclass(frozen=True)
class Verdict:
    """What the learner found when it checked its own model. A figure that is unknown is None."""

    problems: tuple[Problem, ...] = ()
    value: float | None = None
    """The mean return of `plan()`, on episodes that played no part in choosing it."""
    value_interval: tuple[float, float] | None = None
    """Holds the true mean with 95% confidence."""
    smallest_chance: float | None = None
    """An outcome rarer than this could have been missed, at some state and action within reach."""
    needs_history: bool = False
    """Whether one observation is often not enough to know the state."""
    random_value: float | None = None
    """The mean return of uniformly random actions."""

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        count = len(self.problems)
        found = f"{count} problem{'s' * (count > 1)}" if count else "no problem"
        lines = [f"Verdict: {found} found.", *(f"- {each.message}" for each in self.problems)]
        if self.value is not None and self.value_interval is not None:
            (low, high), random = self.value_interval, self.random_value
            blind = "" if random is None else f", and random actions {random:.3g}"
            digits = next((n for n in range(3, 8) if f"{low:.{n}g}" != f"{high:.{n}g}"), 3)
            # Only a fit that has run episodes of its own knows what it could have missed.
            source = "held-out" if self.smallest_chance is None else "fresh"
            lines.append(
                f"On {source} episodes the plan earned {self.value:.{digits}g} "
                f"(95% interval {low:.{digits}g} to {high:.{digits}g}){blind}."
            )
        if self.needs_history:
            lines.append("One observation is not enough to know the state, so use policy.start.")
        return "\n".join(lines)


def warn_of(verdict: Verdict) -> None:
    for each in verdict.problems:
        _checks.warn(each.message)
