"""Our .npz files. They are read from anywhere, without trusting what they say of their sizes."""

import io
import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from pcid_fast import _checks, _files, _overwriting
from pcid_fast._encoder import Encoder
from pcid_fast._features import Featurizer
from pcid_fast._types import Array

_MOST_MEMBERS = 200_000
_FREE_BYTES = 64 << 20
_MOST_INFLATION = 20


class RefusalError(Exception):
    """The file is whole, but is not to be opened."""


def filling(arrays: dict[str, Any], manifest: dict[str, Any]) -> _overwriting.Fill:
    """A function that writes the file to a stream."""
    text = np.frombuffer(json.dumps(manifest, allow_nan=False).encode(), np.uint8)
    return lambda stream: np.savez(stream, manifest=text, **arrays)


@contextmanager
def opened(path: _files.PathLike, kind: str) -> Iterator[dict[str, Array]]:
    """A file's arrays. Whatever goes wrong while they are in use is put down to the file."""
    name = os.fspath(path)
    with open(name, "rb") as stream:
        try:
            yield _read_arrays(stream)
        except RefusalError as refusal:
            raise _checks.PCIDError(f"{name!r} {refusal}") from None
        except Exception as error:  # Damage shows as almost any kind of exception.
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise _checks.PCIDError(
                f"{name!r} is not a pcid_fast {kind}, or is damaged or cut short: {cause}."
            ) from error


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def checked_array(name: str, array: Array, types: str, *shape: int | None) -> Array:
    """An array with one of the given type characters. None in `shape` allows any length."""
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    right_type = any(array.dtype == np.dtype(char) for char in types)
    require(fits and right_type, f"{name} cannot be {array.dtype} of shape {array.shape}")
    return array


def require_indices(
    name: str, array: Array, length: int | None, bound: int, least: int = 0
) -> None:
    checked_array(name, array, "q", length)
    require(((array >= least) & (array < bound)).all(), f"{name} is out of range")


def require_finite(arrays: dict[str, Array]) -> None:
    for name, array in arrays.items():
        require(np.isfinite(array).all(), f"{name} is not finite")


def require_version(stored: Array, newest: int) -> int:
    version = _checks.integer("The format version", stored.item(), 1)
    if version > newest:
        raise RefusalError(
            f"has format version {version}, from a newer pcid_fast than this one, which reads "
            f"up to version {newest}. Upgrade pcid_fast."
        )
    return version


def with_encoder(stored: Featurizer, encoder: Encoder | None, path: _files.PathLike) -> Featurizer:
    """A file's featurizer, whose `encoder` only says whether there was one, with the user's."""
    name = repr(os.fspath(path))
    if stored.encoder and encoder is None:
        raise _checks.PCIDError(
            f"{name} was made with an encoder, which it does not hold. In Python, pass the same "
            "one again as encoder=."
        )
    if encoder is None:
        return replace(stored, encoder=None)
    if not stored.encoder:
        raise _checks.PCIDError(
            f"{name} was made without an encoder, so it cannot be used with one."
        )
    refusal = f"{name} was made with another encoder: this one"
    try:
        same = stored.sample is None or stored.sample.is_from(encoder)
    except Exception as error:
        raise _checks.PCIDError(f"{refusal} fails on the same observations: {error}") from error
    if not same:
        raise _checks.PCIDError(
            f"{refusal} gives other rows for the same observations. Pass the encoder of the fit, "
            "with the weights that it had then."
        )
    return replace(stored, encoder=encoder)


def _read_arrays(stream: BinaryIO) -> dict[str, Array]:
    """Raises ValueError, or whatever a damaged archive makes `zipfile` raise."""
    size = stream.seek(0, os.SEEK_END)
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        unpacked = sum(member.file_size for member in members)
        if len(members) > _MOST_MEMBERS or unpacked > _FREE_BYTES + _MOST_INFLATION * size:
            raise ValueError(f"it claims {unpacked:,} bytes of arrays, which is absurdly large")
        return {each.filename.removesuffix(".npy"): _read_array(archive, each) for each in members}


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename!r} is compressed in an unknown way")
    with archive.open(member) as source:
        data = source.read(member.file_size + 1)
    header = io.BytesIO(data)
    if np.lib.format.read_magic(header) != (1, 0):
        raise ValueError(f"{member.filename!r} has an unknown kind of header")
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(header)
    if dtype.kind not in "biuf":
        raise ValueError(f"{member.filename!r} does not hold plain numbers")
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(data) - header.tell():
        raise ValueError(f"{member.filename!r} does not hold the shape {shape} that it claims")
    flat = np.frombuffer(data, dtype, offset=header.tell())
    array = flat.reshape(shape, order="F" if fortran_order else "C")
    return np.array(array, dtype.newbyteorder("="), order="C")
