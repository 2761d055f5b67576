import subprocess

import pytest

from tests.helpers import COMMAND, QUICK, ROOT

# Its own small disk, in a mount namespace. The same command runs when it is full and when it has room.
SCRIPT = """
disk=$1 size=$2; shift 2
mount -t tmpfs -o size=$size none "$disk"
"$@" --out "$disk/run" 2>"$disk.error" && exit 9
mount -o remount,size=50m "$disk"
"$@" --out "$disk/run" && cp -r "$disk/run" "$disk.copy"
"""


@pytest.mark.parametrize("size", ["4k", "64k", "120k"])
def test_a_full_disk_is_named_and_a_rerun_with_room_ends_as_an_unbroken_run(study, tmp_path, size):
    tables = ["--pairs", study / "pairs.csv", "--votes", study / "votes.csv", "--set", QUICK]
    run = [*COMMAND, "run", ROOT / "configs" / "calibrated.yaml", *tables]
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", SCRIPT, "-", disk, size, *run], check=True
    )
    error = (tmp_path / "disk.error").read_text()
    assert "no space left on device" in error and "Traceback" not in error
    subprocess.run([*run, "--out", tmp_path / "plain"], check=True)
    resumed, plain = tmp_path / "disk.copy", tmp_path / "plain"
    assert {each.relative_to(resumed) for each in resumed.rglob("*")} == {
        each.relative_to(plain) for each in plain.rglob("*")
    }
    for name in ("predictions.csv", "report.json", "judge/sc-ray.json"):
        assert (resumed / name).read_bytes() == (plain / name).read_bytes()
