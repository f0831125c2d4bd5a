"""What a task calls its observations and actions, so that a model can be read in those words."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcid_fast._types import Array, Doubles

_MAX_SHOWN = 32
"""Numbers. A wider part, such as a picture, is given by its size."""


@dataclass(frozen=True)
class Field:
    """A run of an observation's flattened values."""

    name: str
    """Empty for one of a tuple's parts, or for the only one."""
    first: int
    width: int
    choices: tuple[str, ...] = ()
    """As JSON. One value is an index into these, and several are one-hot. Else they are numbers."""

    def read(self, row: Array) -> Any:
        own = row[self.first : self.first + self.width]
        if self.choices:
            place = int(own.argmax()) if self.width > 1 else round(float(own[0]))
            return json.loads(self.choices[min(max(place, 0), len(self.choices) - 1)])
        if self.width > _MAX_SHOWN:
            return f"{self.width:,} values"
        values = [int(each) if each == int(each) else float(f"{each:.7g}") for each in own.tolist()]
        return values[0] if self.width == 1 else tuple(values)


@dataclass(frozen=True, eq=False)
class Terms:
    fields: tuple[Field, ...]
    actions: tuple[str, ...] = ()
    """As JSON, unless they are just their numbers."""
    filler: Doubles | None = None
    """What is shown once an episode has ended, flattened."""

    @classmethod
    def guessed(cls, examples: Array) -> "Terms":
        """For a task that names nothing: the place of the 1, if all rows are about one-hot."""
        rounded, width = np.rint(examples.astype(np.float64)), examples.shape[1]
        one_hot = width > 1 and (np.abs(rounded).sum(axis=1) == 1).all() and rounded.min() == 0
        return cls((Field("", 0, width, as_json(range(width)) if one_hot else ()),))

    def fits(self, width: int, n_actions: int) -> bool:
        within = all(0 <= each.first < each.first + each.width <= width for each in self.fields)
        filled = self.filler is None or self.filler.shape == (width,)
        return within and filled and len(self.actions) in (0, n_actions)

    def observation(self, row: Array) -> Any:
        values = [each.read(row) for each in self.fields]
        if len(values) == 1:
            return values[0]
        names = [each.name for each in self.fields]
        return dict(zip(names, values, strict=True)) if all(names) else tuple(values)

    def action(self, number: int) -> Any:
        value = json.loads(self.actions[number]) if self.actions else number
        return tuple(value) if isinstance(value, list) else value


def as_json(values: Any) -> tuple[str, ...]:
    return tuple(json.dumps(each, default=lambda array: array.tolist()) for each in values)
