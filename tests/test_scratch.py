import subprocess
import sys
from pathlib import Path

from sc_ray.runtime.scratch import Scratch

KILLED = """
import os
from sc_ray.runtime.scratch import Scratch
print((scratch := Scratch()).path, flush=True)
os._exit(0)
"""


def test_a_dead_process_scratch_is_removed_by_the_next_and_a_live_ones_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    live = Scratch()
    dead = Path(subprocess.check_output([sys.executable, "-c", KILLED], text=True).strip())
    assert dead.exists()
    dropped = Scratch().path
    assert [path.exists() for path in (live.path, dead, dropped)] == [True, False, False]
