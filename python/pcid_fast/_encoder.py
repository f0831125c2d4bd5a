"""A user's fixed function from a batch of observations to a batch of features."""

import itertools
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcid_fast import _checks
from pcid_fast._types import Array, Doubles

Encoder = Callable[[Any], Any]

_SAMPLE_ROWS = 16
"""A fit's first batch, so an encoder that reads the whole batch gives the same rows again."""
_TOLERANCE = 0.01
"""Of a row's length. Half precision on another processor differs by a few thousandths."""
_OWN_VARIATIONS = 3
"""A random encoder may differ from its sample by this many times what it differs from itself."""

_needs_integers: weakref.WeakSet[Any] = weakref.WeakSet()


def require_encoder(encoder: object) -> None:
    if encoder is not None and (not callable(encoder) or isinstance(encoder, type)):
        raise _checks.PCIDTypeError(
            f"encoder must be a function of a batch of observations, not {encoder!r}."
        )


def encode(encoder: Encoder, observations: Any, place: str, shape: tuple[int, ...] | None) -> Array:
    """`shape` is that of one encoded observation, if any has been seen."""
    # A copy, because an encoder may work in place.
    batch = np.array(observations, order="C")
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(encoder, torch.nn.Module):
        result = _run_module(torch, encoder, batch, place)
    else:
        result = encoder(batch)
    result = _one_array(torch, result, len(batch) if batch.ndim else 0, place)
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


def _one_array(torch: Any, result: Any, n: int, place: str) -> Any:
    if torch is not None and isinstance(result, torch.Tensor):
        result = (result.dequantize() if result.is_quantized else result).detach().cpu()
        # NumPy lacks torch's short floats.
        return result.float() if result.is_floating_point() and result.itemsize < 4 else result
    if hasattr(result, "keys") and not hasattr(result, "__array__"):
        kind, key = f"a dict with the keys {list(result.keys())}", "KEY"
    elif isinstance(result, tuple | list) and _are_batches(result, n):
        kind, key = f"a {'list' if isinstance(result, list) else 'tuple'} of {len(result)}", "0"
    else:
        return result
    raise _checks.PCIDTypeError(
        f"The encoder's result{place} must be real numbers in one array, but it is {kind}. "
        f"Wrap the encoder in a function or a module that picks one, as in result[{key}]."
    )


def _are_batches(parts: Any, n: int) -> bool:
    """Whether these are several outputs, and not the `n` rows of one."""
    return len(parts) != n and any(getattr(each, "shape", ())[:1] == (n,) for each in parts)


def _run_module(torch: Any, module: Any, batch: Array, place: str) -> Any:
    """In eval mode and without gradients."""
    errors = []
    with torch.no_grad(), _in_eval_mode(torch, module):
        given, dtypes = _inputs(torch, module, batch)
        for dtype in dtypes:
            try:
                result = module(given.to(dtype))
            except Exception as error:
                errors.append((dtype, error))
                continue
            if errors and not dtype.is_floating_point:
                _needs_integers.add(module)
            return result
    tried = "; ".join(f"as {dtype}, {error!r}" for dtype, error in errors)
    raise _checks.PCIDError(
        f"The encoder failed{place} on a batch of shape {batch.shape}: {tried}. Wrap it in a "
        "module that first reshapes or casts the observations as it needs them."
    ) from errors[0][1]


@contextmanager
def _in_eval_mode(torch: Any, module: Any) -> Iterator[None]:
    """Afterward every part has its mode back, and whatever its own `train` does is undone."""
    # A frozen module has no mode.
    modes = [(each, each.training) for each in module.modules() if hasattr(each, "training")]
    if not any(training for _, training in modes):
        yield
        return
    # Merging an adapter into the weights and taking it out again would leave rounding errors.
    special = [each for each, _ in modes if type(each).train is not torch.nn.Module.train]
    tensors = [t for each in special for t in (*each.parameters(), *each.buffers())]
    values = [each.detach().clone() for each in tensors]
    try:
        _set_mode(module, False)
        yield
    finally:
        # Parents come first, and each sets its children's modes too.
        for each, training in modes:
            if each.training != training:
                _set_mode(each, training)
        for tensor, value in zip(tensors, values, strict=True):
            tensor.copy_(value)


def _set_mode(module: Any, training: bool) -> None:
    try:
        module.train(training)
    except NotImplementedError:
        # What torch.export made has one fixed mode, and keeps its parent from setting the rest.
        if "train" not in vars(module):
            module.training = training
            for child in module.children():
                _set_mode(child, training)


def _inputs(torch: Any, module: Any, batch: Array) -> tuple[Any, list[Any]]:
    """A batch as a tensor, and the types in which to offer it. No cast rounds an integer first."""
    tensors = list(itertools.chain(module.parameters(), module.buffers()))
    floats = next((each.dtype for each in tensors if each.is_floating_point()), torch.float32)
    batch = _checks.real_array("What a torch encoder is given", batch)
    given = torch.as_tensor(batch.astype(batch.dtype.newbyteorder("="), copy=False))
    given = given.to(tensors[0].device) if tensors else given
    if given.is_floating_point():
        return given, [floats]
    # Bytes and flags mostly meet a layer that needs floats, and tokens one that needs int64.
    whole = list(dict.fromkeys([torch.int64, given.dtype]))
    largest = max(int(batch.max(initial=0)), -int(batch.min(initial=0)))
    exact = largest <= 2 / torch.finfo(floats).eps
    return given, [floats, *whole] if exact and module not in _needs_integers else [*whole, floats]


@dataclass(frozen=True, eq=False)
class EncoderSample:
    """A few real observations and their encodings, by which a file knows its encoder again."""

    data: Array
    """The observations' bytes, since an encoder may be there to read text or to mend NaNs."""
    dtype: str
    shape: tuple[int, ...]
    encoded: Doubles

    @classmethod
    def most_varied(
        cls, kept: "EncoderSample | None", observations: Any, encoded: Array
    ) -> "EncoderSample | None":
        """The one that is kept, or one of this batch if that has as many distinct rows."""
        inputs = np.asarray(observations)[:_SAMPLE_ROWS]
        rows = encoded[:_SAMPLE_ROWS].reshape(len(inputs), -1).astype(np.float64)
        if inputs.dtype.hasobject or inputs.dtype.names or not np.isfinite(rows).all():
            return kept
        if kept and _distinct(kept.encoded) > _distinct(rows):
            return kept
        return cls(np.frombuffer(inputs.tobytes(), np.uint8), inputs.dtype.str, inputs.shape, rows)

    @property
    def observations(self) -> Array:
        return np.frombuffer(self.data.tobytes(), self.dtype).reshape(self.shape)

    def is_from(self, encoder: Encoder) -> bool:
        def run() -> Doubles:
            rows = encode(encoder, self.observations, "", None)
            return rows.reshape(len(rows), -1).astype(np.float64)

        rows = run()
        if rows.shape != self.encoded.shape:
            return False
        gaps, lengths = (np.linalg.norm(each, axis=1) for each in (rows - self.encoded, rows))
        if (gaps <= _TOLERANCE * lengths).all():
            return True
        return bool(np.linalg.norm(gaps) <= _OWN_VARIATIONS * np.linalg.norm(rows - run()))


def _distinct(rows: Doubles) -> int:
    return len({row.tobytes() for row in rows})
