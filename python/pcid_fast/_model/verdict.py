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

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        return self._text("")

    def _text(self, on_the_value: str) -> str:
        count = len(self.problems)
        found = f"{count} problem{'s' * (count > 1)}" if count else "no problem"
        lines = [f"Verdict: {found} found.", *(f"- {each.message}" for each in self.problems)]
        if self.value is not None and self.value_interval is not None:
            low, high = self.value_interval
            lines.append(
                f"On fresh episodes the plan earned {self.value:.3g} "
                f"(95% interval {low:.3g} to {high:.3g}).{on_the_value}"
            )
        if round(self.smallest_chance or 0, 2) == 1:
            lines.append("Some actions were tried too rarely to rule out any outcome.")
        elif self.smallest_chance is not None:
            lines.append(
                f"An outcome with a chance below {self.smallest_chance:.2g} could have been missed."
            )
        if self.needs_history:
            lines.append("One observation often misleads, so act through policy.start.")
        return "\n".join(lines)


def warn_of(verdict: Verdict) -> None:
    for each in verdict.problems:
        _checks.warn(each.message)
