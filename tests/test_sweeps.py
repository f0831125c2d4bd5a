import json
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pandas
import pytest

import pcid_fast as pf
from pcid_fast.sweeps import read_results, run_sweep

TESTS = Path(__file__).parent
GRID = TESTS / "samples" / "grid.toml"
MOODY = {"env": "faulty_envs:moody", "horizon": [1, 2, 3, 4, 5]}
MOODY_STATUSES = ["finished", "failed", "failed", "finished", "finished"]


def in_threads(grid, out, **options):
    with ThreadPoolExecutor(1) as executor:
        return run_sweep(grid, out, executor=executor, **options)


def timeless(records):
    return sorted(({**record, "seconds": 0} for record in records), key=lambda each: each["key"])


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    in_threads(GRID, folder)
    return folder


@pytest.fixture
def folder(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "copy")


def test_the_command_gives_the_records_of_any_executor_and_of_a_single_run(cli, unbroken, tmp_path):
    status, out, err = cli("sweep", GRID, "--out", tmp_path, "--jobs", 2)
    assert (status, out) == (0, f"8 of 8 runs finished, in {tmp_path}\n")
    assert "left" in err
    records = timeless(read_results(tmp_path))
    assert records == timeless(read_results(unbroken))
    flags = "--algorithm adaptive --horizon 6 --max-episodes 5000 --seed 1 --json"
    assert timeless([json.loads(cli("run", *flags.split())[1])])[0] in records
    table = pandas.read_json(tmp_path / "results.jsonl", lines=True)
    assert table.groupby(["algorithm", "horizon"]).value.count().tolist() == [2] * 4
    assert table.time_to_solve.count() >= 7


@pytest.mark.parametrize(("cut", "missing"), [(0, 0), (1, 0), (40, 1), (1500, 2)])
def test_a_rerun_does_only_what_a_kill_cut_off(folder, unbroken, cut, missing):
    path, totals = folder / "results.jsonl", set()
    os.truncate(path, path.stat().st_size - cut)
    in_threads(GRID, folder, progress=lambda done, total: totals.add(total))
    assert totals == {missing}
    assert timeless(map(json.loads, path.read_text().splitlines())) == timeless(
        read_results(unbroken)
    )


def test_another_programs_lines_stay_where_they_are(folder):
    path = folder / "results.jsonl"
    whole = path.read_bytes()
    path.write_bytes(mixed := b'my own note\n{"model": "ppo"}\n' + whole)
    in_threads(GRID, folder)
    assert path.read_bytes() == mixed


@pytest.mark.parametrize(
    ("change", "again"), [({"switch_prob": 0.2}, 8), ({"bonus": 0.01}, 4), ({"seed": [1, 2]}, 4)]
)
def test_changing_a_setting_runs_what_it_changes(folder, change, again):
    in_threads(pf.sweeps.read_grid(GRID) | change, folder)
    assert len(read_results(folder)) == 8 + again


def test_results_of_version_1_open_and_are_not_run_again(tmp_path):
    shutil.copy(TESTS / "samples" / "v1-results.jsonl", tmp_path / "results.jsonl")
    stored = list(map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines()))
    assert timeless(in_threads(GRID, tmp_path)) == timeless(stored)
    assert read_results(tmp_path) == stored


def test_results_of_a_newer_version_are_left_alone(tmp_path):
    (tmp_path / "results.jsonl").write_text('{"format_version": 2}\n')
    with pytest.raises(ValueError, match="from a newer pcid_fast"):
        in_threads(GRID, tmp_path)
    assert (tmp_path / "results.jsonl").read_text() == '{"format_version": 2}\n'


@pytest.mark.parametrize("own_pool", [False, True])
def test_runs_that_raise_or_kill_their_worker_fail_alone(tmp_path, own_pool):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        records = run_sweep(MOODY, tmp_path, executor=pool if own_pool else None)
    assert [record["status"] for record in records] == MOODY_STATUSES
    assert "RuntimeError: no horizon of 2" in records[1]["error"]
    assert "worker died" in records[2]["error"]


def test_failures_are_run_again_only_when_asked(tmp_path):
    totals = []
    for retry in (False, False, True):
        options = {"retry_failed": retry, "progress": lambda done, n: done or totals.append(n)}
        in_threads({**MOODY, "horizon": [1, 2]}, tmp_path, **options)
    assert (totals, len(read_results(tmp_path))) == ([2, 0, 1], 2)


def test_a_second_sweep_in_the_same_folder_is_refused(cli, tmp_path):
    outcomes = []
    in_threads(
        {"horizon": 2},
        tmp_path,
        progress=lambda *_: outcomes.append(cli("sweep", GRID, "--out", tmp_path)),
    )
    assert all(status == 2 and "Another sweep" in err for status, _, err in outcomes)
    assert len(read_results(tmp_path)) == 1


def test_ctrl_c_exits_130_and_keeps_what_has_finished(tmp_path):
    (tmp_path / "grid.toml").write_text(f"horizon = 30\nseed = {list(range(2000))}")
    script = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from pcid_fast._cli.main import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "sweep", "grid.toml", "--out", "."]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, cwd=tmp_path, **options) as process:
        try:
            wait_until(
                lambda: (tmp_path / "results.jsonl").exists() and len(read_results(tmp_path)) > 9
            )
            os.killpg(process.pid, signal.SIGINT)
            err = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert "Traceback" not in err
    assert {record["status"] for record in read_results(tmp_path)} == {"finished"}


def test_a_dask_scheduler_with_two_workers_gives_the_same_records(python, unbroken, tmp_path):
    address = free_address()
    port, local = address.rpartition(":")[2], "--host 127.0.0.1 --no-dashboard"
    scheduler = f"scheduler {local} --port {port} --dashboard-address 127.0.0.1:0"
    worker = f"worker {address} {local} --nthreads 1 --dashboard-address 127.0.0.1:0"
    environment = {**os.environ, "PYTHONPATH": str(TESTS)}
    (tmp_path / "moody.toml").write_text(
        "\n".join(f"{k} = {json.dumps(v)}" for k, v in MOODY.items())
    )
    with ExitStack() as stack:
        for line in (scheduler, worker, worker):
            command = [sys.executable, "-m", "dask", *line.split()]
            process = subprocess.Popen(
                command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.terminate)

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", int(port))) == 0

        wait_until(listening)
        sweep = ["-m", "pcid_fast", "sweep", "--scheduler", address, "--out"]
        assert python(*sweep, "good", GRID).returncode == 0
        assert python(*sweep, "moody", "moody.toml", timeout=300).returncode == 1
        script = (
            "import distributed, sys, pcid_fast as pf\n"
            "with distributed.Client(sys.argv[1]) as client:\n"
            "    print(pf.sweeps.run_sweep({'horizon': 2}, 'own', executor=client)[0]['status'])"
        )
        assert python("-c", script, address).stdout == "finished\n"
    assert timeless(read_results(tmp_path / "good")) == timeless(read_results(unbroken))
    moody = sorted(read_results(tmp_path / "moody"), key=lambda record: record["horizon"])
    assert [record["status"] for record in moody] == MOODY_STATUSES


def test_an_unreachable_scheduler_gets_one_message(python):
    result = python("-m", "pcid_fast", "sweep", GRID, "--out", ".", "--scheduler", free_address())
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("pcid: error: Cannot reach a Dask scheduler")
    assert "Traceback" not in result.stderr
