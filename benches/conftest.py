"""Runs each benchmark on both backends, and ends with the ratio of their times."""

from collections import defaultdict

import pytest
from threadpoolctl import threadpool_limits

_seconds = defaultdict(dict)


@pytest.fixture(autouse=True)
def one_blas_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(params=["numpy", "native"])
def backend(request):
    return request.param


@pytest.fixture
def compare(benchmark):
    """`compare(row, column, work)` times `work`. A row's ratio is its first time over its last."""

    def measure(row, column, work, rounds=None):
        benchmark.group = row
        result = benchmark.pedantic(work, rounds=rounds) if rounds else benchmark(work)
        if benchmark.stats:
            _seconds[row][column] = benchmark.stats.stats.min
        return result

    return measure


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios of the best times")
    for row, times in _seconds.items():
        first, *_, last = [*times.values()] * 2
        cells = "  ".join(f"{column} {seconds * 1e3:.3f} ms" for column, seconds in times.items())
        terminalreporter.write_line(f"{row:<46}{first / last:6.1f}x  {cells}")
