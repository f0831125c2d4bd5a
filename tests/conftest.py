import os
import subprocess
import sys

# Before NumPy and torch load: their idle threads spin, which slows the tests that run beside them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast import _kernels
from pcid_fast._adaptive.settings import Tools
from pcid_fast._cli.main import main
from pcid_fast._kernels import _baseline
from pcid_fast._statistics.context import Context


@pytest.fixture(params=["numpy", "_baseline", "_avx2", "avx512"])
def kernels(request):
    """The reference, and each instruction set that this processor can run."""
    native = _kernels.native_module()
    if request.param == "_avx2" and not native.cpu_has_avx2_and_fma():
        pytest.skip("this processor has no AVX2")
    if request.param == "avx512" and not native.avx512_in_use():
        pytest.skip("this processor has no AVX-512")
    if request.param == "numpy":
        return _kernels.select("numpy")
    if request.param == "_avx2":
        native.allow_avx512(False)
        request.addfinalizer(lambda: native.allow_avx512(True))
    return (_baseline if request.param == "_baseline" else native).Kernels(2)


@pytest.fixture(params=["native", "numpy"])
def backend(request):
    return request.param


@pytest.fixture
def context(backend):
    return Context(_kernels.select(backend, 1), np.random.default_rng(0))


@pytest.fixture
def tools(context):
    return Tools(context.kernels, context.rng, pf.AdaptivePCID()._settings)


@pytest.fixture
def cli(capsys):
    """Runs `pcid` in this process. Returns the exit status, standard output and standard error."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def python(tmp_path):
    """Runs a new interpreter in an empty folder."""

    def run(*arguments, timeout=120):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=timeout, cwd=tmp_path, check=False
        )

    return run
