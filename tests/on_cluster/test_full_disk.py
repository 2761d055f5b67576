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


def resumed_and_plain(island, run, size, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    island.run("unshare", "--mount", "sh", "-c", SCRIPT, "-", disk, size, *run)
    error = (tmp_path / "disk.error").read_text()
    assert "no space left on device" in error and "Traceback" not in error, error
    island.run(*run, "--out", tmp_path / "plain")
    resumed, plain = tmp_path / "disk.copy", tmp_path / "plain"
    names = [{each.relative_to(run) for each in run.rglob("*")} for run in (resumed, plain)]
    assert {name for name in names[0] ^ names[1] if "tensorboard" not in name.parts} == set()
    for name in ("predictions.csv", "judge/sc-ray.json"):
        assert (resumed / name).read_bytes() == (plain / name).read_bytes()
    return error, resumed, plain


def run_on(study, *settings):
    tables = ["--pairs", study / "pairs.csv", "--votes", study / "votes.csv"]
    options = [f"--set={each}" for each in (QUICK, *settings)]
    return [*COMMAND, "run", ROOT / "configs" / "calibrated.yaml", *tables, *options]


@pytest.mark.parametrize("size", ["4k", "64k", "120k"])
def test_a_full_disk_is_named_and_a_rerun_with_room_ends_as_an_unbroken_run(island, study, tmp_path, size):
    _, resumed, plain = resumed_and_plain(island, run_on(study), size, tmp_path)
    assert (resumed / "report.json").read_bytes() == (plain / "report.json").read_bytes()


def test_so_does_a_training_whose_second_checkpoint_does_not_fit(island, study, tiny, tmp_path):
    training = (
        "sft={max_steps: 6, batch_size: 2, lora_rank: 4, checkpoint_steps: 2, evaluations: 1, "
        "precision: float32, rationales: false, reference_summary: false}"
    )
    run = run_on(study, "stages=[measure, calibrate, label, sft, evaluate]", f"model.base={tiny}", training)
    error, resumed, plain = resumed_and_plain(island, run, "1700k", tmp_path)
    assert "checkpoint-b" in error
    weights = "sft/judge/adapter_model.safetensors"
    assert (resumed / weights).read_bytes() == (plain / weights).read_bytes()
