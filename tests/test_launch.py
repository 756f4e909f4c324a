"""The launch scripts, against stand-ins for gcloud and Slurm."""

import os
import pathlib
import subprocess

import pytest

LAUNCH = pathlib.Path(__file__).parents[1] / "launch"
FLAGS = ("--config=configs/global_s1.py", "--workdir=gs://bucket/a b; touch $x")
# Training ends with each of $ENDINGS in turn. 255 is a preemption.
GCLOUD = """echo "$4" >> calls
case "$4 $*" in
  create*) [ -e taken ] && exit 1; echo ACTIVE > state ;;
  describe*) cat state ;;
  ssh*bin/vps-jax*)
    echo >> runs; ending=$(echo $ENDINGS | cut -d' ' -f$(wc -l < runs))
    bash -c "printf '%s\\n' ${7#*bin/vps-jax}" > flags
    [ $ending = 255 ] && echo SUSPENDED > state; exit $ending ;;
esac
"""


@pytest.fixture
def launch(tmp_path):
    stand_ins = {
        "gcloud": GCLOUD,
        "python": "",
        "sbatch": "exec bash",
        "srun": 'printf "%s\\n" "$@" > flags; exit $ENDINGS',
        "scontrol": 'echo "$@" > calls',
    }
    for name, text in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / name).chmod(0o755)

    def run(script, *words, endings="0"):
        env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHON": "python", "ENDINGS": endings}
        env |= {"PROJECT": "p", "ZONE": "z", "TYPE": "t", "RUNTIME": "r", "SPOT": "1"}
        env |= {"POLL_SECONDS": "0", "SLURM_JOB_ID": "7"}
        command = ["bash", LAUNCH / script, *words]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        calls = (tmp_path / "calls").read_text().split() if (tmp_path / "calls").exists() else []
        return done, [call for call in calls if call not in ("ssh", "scp", "describe")]

    return run


@pytest.mark.parametrize(
    ("endings", "slices", "code"), [("0", 1, 0), ("255 255 0", 3, 0), ("1", 1, 1)]
)
def test_a_slice_is_replaced_only_after_preemption_and_always_deleted(
    endings, slices, code, launch, tmp_path
):
    done, calls = launch("tpu.sh", "train", *FLAGS, endings=endings)
    assert (done.returncode, calls) == (code, ["create", "delete"] * slices), done.stderr
    assert tuple((tmp_path / "flags").read_text().splitlines()) == FLAGS


def test_someone_elses_slice_and_a_local_workdir_are_refused(launch, tmp_path):
    done, calls = launch("tpu.sh", "train", FLAGS[0])
    assert "--workdir=gs://" in done.stderr and not calls
    (tmp_path / "taken").touch()
    done, calls = launch("tpu.sh", "train", *FLAGS)
    assert done.returncode and calls == ["create"]


@pytest.mark.parametrize(("ending", "expected"), [("143", ["requeue", "7"]), ("1", [])])
def test_slurm_queues_again_only_after_a_save(ending, expected, launch, tmp_path):
    assert launch("slurm.sh", *FLAGS, endings=ending)[1] == expected
    assert tuple((tmp_path / "flags").read_text().splitlines()[-2:]) == FLAGS


def test_print_runs_nothing(launch):
    done, calls = launch("tpu.sh", "--print", "train", *FLAGS)
    assert "--spot" in done.stdout and "queued-resources delete" in done.stdout and not calls
    done, calls = launch("slurm.sh", "--print", *FLAGS)
    assert "--signal=TERM@300" in done.stdout and not calls
