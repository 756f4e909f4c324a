"""The cluster scripts, against stand-ins for gcloud and Slurm.

PATH holds only the stand-ins and the tools named here, so no test can reach a real client.
"""

import contextlib
import os
import pathlib
import shutil
import signal
import subprocess

import pytest

ROOT = pathlib.Path(__file__).parents[2]
FLAGS = (
    "--config=configs/global_s1.py",
    "--workdir=gs://bucket/a  b; touch $x",
    '--config.note=it\'s "é" `id` \\ & * \n~',
    "",
)
TOOLS = (
    *("bash", "cat", "cp", "dirname", "grep", "head", "ln", "mkdir", "mktemp", "rm", "sed"),
    *("sleep", "sort", "tail", "touch", "wc"),
)
TPU_TOOLS = ("env", "flock", "setsid", "ssh-add", "ssh-agent", "ssh-keygen")

# `fault KIND N` makes the next N calls of that kind fail, and `strikes KIND` uses one up.
PRELUDE = """#!/usr/bin/env bash
fault() { for ((n = 0; n < $2; n++)); do touch "$CLOUD/faults/$1.$n"; done; }
pending() { faults=("$CLOUD/faults/$1".*); [ -e "$faults" ]; }
strikes() { pending "$1" && rm "$faults"; }
record() { echo "$2" >>"$CLOUD/$1"; }
wait_until() {
  until eval "$1"; do ((SECONDS < 30)) || exit 99; sleep 0.02; done
}
"""

# As in gcloud 528: it runs a command again after a dropped connection, gives the status of the
# first worker that failed, and exits 0 having done nothing if it can't prepare the node. That
# is so for a preempted node, and for a copy to many workers without the key in ssh-agent.
GCLOUD = """
verb=$4
record calls "$verb"
if strikes offline || strikes "$verb"; then echo "ERROR: no connection" >&2; exit 1; fi
if [ "$verb" = create ]; then
  [ ! -e "$CLOUD/state" ] || exit 1
  mkdir -p "$CLOUD"/hosts/{0,1}
  echo ACTIVE >"$CLOUD/state"
  exit
fi
[ -e "$CLOUD/state" ] || { echo "ERROR: NOT_FOUND: no such resource" >&2; exit 1; }
case $verb in
  describe) if strikes lag; then echo ACTIVE; else cat "$CLOUD/state"; fi; exit ;;
  delete) rm -rf "$CLOUD/state" "$CLOUD/hosts"; exit 0 ;;
esac
if [ "$(<"$CLOUD/state")" != ACTIVE ] || strikes "unprepared_$verb"; then exit 0; fi
record agents "$SSH_AUTH_SOCK"

files=()
for word in "${@:5}"; do
  case $word in
    --command=*) command=${word#*=} ;;
    -*) ;;
    vps-jax:*) folder=${word#*:} ;;
    *) files+=("$word") ;;
  esac
done
if [ "$verb" = scp ]; then
  ssh-add -T ~/.ssh/google_compute_engine.pub || exit 0
  for host in "$CLOUD"/hosts/*; do cp "${files[@]}" "$host/$folder" || exit; done
  exit
fi

# Whatever is left in the connection's process group ends with it.
connect() {
  cd "$CLOUD/hosts/$1" || return 255
  HOME=$PWD WORKER=$1 setsid bash -c "$command" &
  wait $!
  local status=$?
  kill -HUP -- -$! 2>/dev/null
  return $status
}
worker() {
  if strikes "unreachable$1"; then return 255; fi
  if [ "$DROPS" ]; then connect "$1" &>/dev/null; fi
  connect "$1"
}
worker 0 & first=$!
worker 1; second=$?
wait $first && exit $second
"""

PYTHON = """
for word; do
  case $word in
    --wheel-dir=*) touch "${word#*=}/vps_jax.whl" ;;
    --target=*) mkdir -p "${word#*=}/bin" && cp "$CLOUD/uv" "${word#*=}/bin" ;;
  esac
done
"""
UV = """
record uv_calls "$*"
if [ "$WORKER" = 1 ] && strikes install; then exit 1; fi
mkdir -p vps_jax_env/bin && cp "$CLOUD/trainer" vps_jax_env/bin/vps-jax
"""
TRAINER = """
printf '%s\\0' "$@" >"$CLOUD/flags"
record "runs$WORKER" $$
echo "host $WORKER trains"
wait_until '[ -s "$CLOUD/runs$((1 - WORKER))" ]'
eval "$TRAINING"
"""
UNTIL_RELEASED = """wait_until '[ -e "$CLOUD/released" -o ! -d "$HOME" ]'"""
SUSPENSION = f'echo SUSPENDED >"$CLOUD/state"; {UNTIL_RELEASED}'


class Cloud:
    """A folder with the stand-ins, the slice's state, its hosts' homes and a record of calls."""

    def __init__(self, folder):
        self.folder = folder
        for name in "bin", "faults", "home/.ssh":
            (folder / name).mkdir(parents=True)
        for tool in TOOLS + TPU_TOOLS:
            if path := shutil.which(tool):
                (folder / "bin" / tool).symlink_to(path)
        stand_ins = {
            "bin/gcloud": GCLOUD,
            "bin/python3": PYTHON,
            "bin/sbatch": "exec bash",
            "bin/srun": 'printf "%s\\0" "${@:5}" >"$CLOUD/flags"; eval "$TRAINING"',
            "bin/scontrol": 'record calls "$*"',
            "uv": UV,
            "trainer": TRAINER,
        }
        for name, text in stand_ins.items():
            (folder / name).write_text(PRELUDE + text)
            (folder / name).chmod(0o755)
        self.key = folder / "home/.ssh/google_compute_engine"
        self.env = {"PATH": str(folder / "bin"), "HOME": folder / "home", "CLOUD": folder}
        self.env |= {"PROJECT": "p", "ZONE": "z", "TYPE": "t", "RUNTIME": "r", "SPOT": "1"}
        self.env |= {"POLL_SECONDS": "0", "PYTHON": "python3", "SLURM_JOB_ID": "7"}

    @contextlib.contextmanager
    def start(self, *words, script="tpu.sh", training="", prefix=(), **env):
        with subprocess.Popen(
            [*prefix, "bash", ROOT / "launch" / script, *words],
            env=self.env | {"TRAINING": training} | env,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def launch(self, *words, status=0, **settings):
        with self.start(*words, **settings) as process:
            output = process.communicate(timeout=60)[0]
        assert process.returncode == status, output
        return output

    def interrupt(self, action, signal_number, training=UNTIL_RELEASED):
        """Signals the script once both hosts train, as a terminal would."""
        prefix = ["env", "--default-signal=HUP,INT"]  # Tests in the background ignore these.
        with self.start(action, *FLAGS, training=training, prefix=prefix) as process:
            waiting = {"host 0 trains\n", "host 1 trains\n"}
            while waiting:
                line = process.stdout.readline()
                assert line
                waiting.discard(line)
            os.killpg(process.pid, signal_number)
            return process.communicate(timeout=60)[0]

    def fault(self, kind, times):
        for n in range(times):
            (self.folder / "faults" / f"{kind}.{n}").touch()

    def release(self):
        (self.folder / "released").touch()

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    @property
    def slices(self):
        return [call for call in self.lines("calls") if call in ("create", "delete")]

    @property
    def runs(self):
        return [len(self.lines(f"runs{worker}")) for worker in (0, 1)]

    @property
    def flags(self):
        return tuple((self.folder / "flags").read_text().split("\0")[:-1])


@pytest.fixture
def cloud(tmp_path):
    cloud = Cloud(tmp_path)
    yield cloud
    cloud.release()


@pytest.fixture
def tpu(cloud):
    if missing := [tool for tool in TPU_TOOLS if not shutil.which(tool)]:
        pytest.skip(f"the stand-in hosts need {missing}")
    # This kind of key is quicker to make than the script's.
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", cloud.key], check=True)
    return cloud


@pytest.fixture
def ready(tpu):
    tpu.launch("create")
    tpu.launch("setup")
    return tpu


def test_train_installs_runs_and_deletes(tpu):
    output = tpu.launch("train", *FLAGS)
    assert (tpu.slices, tpu.runs, tpu.flags) == (["create", "delete"], [1, 1], FLAGS)
    assert output.count("host 0 trains") == output.count("host 1 trains") == 1
    version = (ROOT / ".python-version").read_text().strip()
    assert f"--python {version} " in tpu.lines("uv_calls")[0]


def test_gclouds_retry_starts_no_second_trainer(tpu):
    tpu.launch("train", *FLAGS, DROPS="1")
    assert tpu.runs == [1, 1]


@pytest.mark.parametrize(
    ("training", "status"),
    [
        ("exit $((WORKER ? 3 : 0))", 3),
        ("exit 255", 255),
        ("kill -KILL $$", 137),
        ("exit 143", 143),
        pytest.param("kill -KILL 0", 1, id="killed with its supervisor"),
        pytest.param(f"((WORKER)) && exit 3; {UNTIL_RELEASED}", 3, id="the other host hangs"),
    ],
)
def test_a_failure_on_any_host_comes_back(training, status, tpu):
    tpu.launch("train", *FLAGS, training=training, status=status)
    assert (tpu.slices, tpu.runs) == (["create", "delete"], [1, 1])


@pytest.mark.parametrize("fault", ["offline", "unprepared_ssh", "unreachable1"])
def test_a_healthy_run_outlasts_a_lost_connection(fault, tpu):
    training = f"""((WORKER)) || exit 0
        fault describe 3; fault {fault} 12; wait_until '! pending {fault}'; echo finished; exit 7"""
    assert "finished" in tpu.launch("train", *FLAGS, training=training, status=7)
    assert (tpu.slices, tpu.runs) == (["create", "delete"], [1, 1])


@pytest.mark.parametrize(
    "preemption",
    [
        pytest.param(SUSPENSION, id="at once"),
        pytest.param('fault lag 3; echo SUSPENDING >"$CLOUD/state"; exit 143', id="shown late"),
    ],
)
def test_a_preempted_slice_is_replaced(preemption, tpu):
    tpu.fault("preemption", 1)
    tpu.launch(
        "train", *FLAGS, training=f"if ((WORKER)) && strikes preemption; then {preemption}; fi"
    )
    assert (tpu.slices, tpu.runs) == (["create", "delete"] * 2, [2, 2])


def test_a_preempted_run_is_no_success(ready):
    assert "preempted" in ready.launch("run", *FLAGS, training=SUSPENSION, status=143)


def test_a_slice_that_its_user_deletes_is_not_replaced(tpu):
    training = f'rm -f "$CLOUD/state"; {UNTIL_RELEASED}'
    assert "doesn't exist" in tpu.launch("train", *FLAGS, training=training, status=1)
    assert tpu.slices == ["create"]


def test_after_a_hangup_the_run_goes_on_and_can_be_attached_to(tpu):
    assert "attach" in tpu.interrupt("train", signal.SIGHUP, f"{UNTIL_RELEASED}; echo last; exit 5")
    assert "attach" in tpu.launch("run", *FLAGS, status=1)
    assert "attach" in tpu.launch("setup", status=1)
    tpu.release()
    output = tpu.launch("attach", status=5)
    assert "host 1 trains" in output and "last" in output
    assert (tpu.slices, tpu.runs) == (["create"], [1, 1])


def test_ctrl_c_deletes_the_slice_of_train(tpu):
    tpu.interrupt("train", signal.SIGINT)
    assert tpu.slices == ["create", "delete"]


def test_ctrl_c_leaves_a_run_until_it_is_stopped(ready):
    assert "attach" in ready.interrupt("run", signal.SIGINT)
    ready.launch("stop", status=143, POLL_SECONDS="1")
    ready.launch("run", *FLAGS)
    assert (ready.slices, ready.runs) == (["create"], [2, 2])


def test_a_slice_without_a_run_or_an_install_says_so(tpu):
    tpu.launch("create")
    assert "no run" in tpu.launch("attach", status=1)
    assert "setup" in tpu.launch("run", *FLAGS, status=1)


@pytest.mark.parametrize("fault", ["unprepared_scp", "unprepared_ssh", "install", "delete"])
def test_a_step_that_fails_once_is_tried_again(fault, tpu):
    tpu.fault(fault, 1)
    tpu.launch("train", *FLAGS)
    assert tpu.runs == [1, 1] and not tpu.lines("state")
    assert not any((tpu.folder / "faults").iterdir())


@pytest.mark.parametrize("fault", ["install", "unreachable0"])
def test_a_slice_that_cannot_be_set_up_is_deleted(fault, tpu):
    tpu.fault(fault, 20)
    tpu.launch("train", *FLAGS, status=1)
    assert (tpu.slices, tpu.runs) == (["create", "delete"], [0, 0])


def test_a_slice_that_cannot_be_deleted_is_an_error(tpu):
    tpu.fault("delete", 20)
    assert "still exists" in tpu.launch("train", *FLAGS, status=1)


def test_a_first_user_gets_a_key_and_an_agent_that_ends(tpu):
    shutil.rmtree(tpu.key.parent)
    tpu.launch("train", *FLAGS)
    assert tpu.key.exists() and not pathlib.Path(tpu.lines("agents")[0]).exists()


def test_an_agent_that_has_the_key_is_used(tpu):
    tpu.launch("create")
    script = 'ssh-add -q "$1" && bash "$2" setup && ssh-add -l && echo "$SSH_AUTH_SOCK"'
    command = ["ssh-agent", "bash", "-c", script, "-", tpu.key, ROOT / "launch/tpu.sh"]
    output = subprocess.check_output(command, env=tpu.env, text=True, timeout=60)
    assert set(tpu.lines("agents")) == {output.splitlines()[-1]}


def test_someone_elses_slice_and_a_local_workdir_are_refused(tpu):
    assert "--workdir=gs://" in tpu.launch("train", FLAGS[0], status=1) and not tpu.slices
    (tpu.folder / "state").write_text("ACTIVE")
    tpu.launch("train", *FLAGS, status=1)
    assert tpu.slices == ["create"]


@pytest.mark.parametrize(("status", "calls"), [(143, ["requeue 7"]), (1, [])])
def test_slurm_queues_again_only_after_a_save(status, calls, cloud):
    cloud.launch(*FLAGS, script="slurm.sh", training=f"exit {status}", status=status)
    assert (cloud.lines("calls"), cloud.flags) == (calls, FLAGS)


def test_print_runs_nothing(cloud):
    output = cloud.launch("--print", "train", *FLAGS)
    assert "--spot" in output and "queued-resources delete" in output
    for action in "create", "setup", "run", "attach", "stop", "delete":
        assert "gcloud" in cloud.launch("--print", action, *FLAGS)
    assert "--signal=TERM@300" in cloud.launch("--print", *FLAGS, script="slurm.sh")
    assert not cloud.lines("calls") and not cloud.key.exists()
