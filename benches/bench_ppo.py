"""Another library's agent learns the maze from our states, and not from its pixels."""

import subprocess
import sys
from pathlib import Path

import pytest


def test_ppo_needs_the_states():
    pytest.importorskip("stable_baselines3")
    script = Path(__file__).parents[1] / "examples" / "train_on_states.py"
    output = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    on_states, *on_pixels = (float(line.split()[-1]) for line in output.stdout.splitlines()[1:])
    assert len(on_pixels) == 2
    assert max(on_pixels) < 4 < 7 < on_states
