"""A user's fixed function from a batch of observations to a batch of features."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pcid_fast import _checks
from pcid_fast._types import Array

Encoder = Callable[[Any], Any]


def require_encoder(encoder: object) -> None:
    if encoder is not None and (not callable(encoder) or isinstance(encoder, type)):
        raise _checks.PCIDTypeError(
            f"encoder must be a function of a batch of observations, not {encoder!r}."
        )


def encode(encoder: Encoder, observations: Any, place: str, shape: tuple[int, ...] | None) -> Array:
    """`shape` is that of one encoded observation, if any has been seen."""
    batch = np.asarray(observations)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(encoder, torch.nn.Module):
        like = next(encoder.parameters(), torch.zeros(0))
        with torch.no_grad():
            result = encoder(torch.tensor(np.ascontiguousarray(batch)).to(like))
    else:
        result = encoder(batch)
    if torch is not None and isinstance(result, torch.Tensor):
        result = result.detach().cpu().float()
    result = _checks.finite_array(f"The encoder's result{place}", result)
    if result.shape[:1] != batch.shape[:1]:
        raise _checks.PCIDError(
            f"The encoder must return a row for each observation, but{place} it returned shape "
            f"{result.shape} for a batch of shape {batch.shape}."
        )
    if shape not in (None, result.shape[1:]):
        raise _checks.PCIDError(
            f"The encoder must keep its width, but{place} it returned rows of shape "
            f"{result.shape[1:]}, where it gave {shape} before."
        )
    return result
