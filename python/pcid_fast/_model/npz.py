"""Reads an .npz file from anywhere, without trusting what it says about its own sizes."""

import io
import math
import os
import zipfile
from typing import BinaryIO

import numpy as np

from pcid_fast._types import Array

_MOST_MEMBERS = 200_000
_FREE_BYTES = 64 << 20
_MOST_INFLATION = 20


def read_arrays(stream: BinaryIO) -> dict[str, Array]:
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
