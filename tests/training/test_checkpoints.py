import errno
import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest

from tests.support.helpers import snapshot
from vps_jax import UserError
from vps_jax.runtime.mesh import Layout
from vps_jax.training import checkpoints, save_timer

LAYOUT = Layout(1, 1, 1, shard_weights=False)
ARRAYS = {"a": jnp.arange(12.0).reshape(3, 4), "b": jnp.ones((3, 4))}


def save(workdir, steps):
    saver = checkpoints.Checkpoints(workdir, keep=5)
    for step in steps:
        saver.save({"step": step}, {"weights": LAYOUT.place_weights(ARRAYS)})
    saver.close()


def restore(workdir):
    return checkpoints.restore(workdir, LAYOUT.of_weights)


@pytest.mark.parametrize(
    "mixed",
    [{"a": ARRAYS["b"], "b": ARRAYS["a"]}, ARRAYS | {"a": ARRAYS["a"][::-1]}],
    ids=["tensors", "rows"],
)
def test_swapped_values_are_damage(mixed, tmp_path, capsys):
    save(tmp_path, [1, 2])
    with ocp.PyTreeCheckpointer() as writer:
        writer.save(
            tmp_path / "checkpoints/2/arrays", {"weights": LAYOUT.place_weights(mixed)}, force=True
        )
    restored = restore(tmp_path)
    assert restored.position["step"] == 1 and "step 2 is damaged" in capsys.readouterr().out
    np.testing.assert_equal(jax.device_get(restored.arrays["weights"]), jax.device_get(ARRAYS))


@pytest.mark.parametrize("name", ["position/metadata", "arrays/_METADATA", "arrays/manifest.ocdbt"])
@pytest.mark.parametrize("spoil", [pathlib.Path.unlink, lambda path: path.write_bytes(b"{")])
def test_a_lost_or_cut_file_is_damage(name, spoil, tmp_path):
    save(tmp_path, [1, 2])
    spoil(tmp_path / "checkpoints/2" / name)
    assert restore(tmp_path).position["step"] == 1 and checkpoints.saved_steps(tmp_path) == [1]


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EIO, "Input/output error"),
        ValueError('UNAVAILABLE: Error reading "weights.a/0.0" [source locations=...]'),
        ValueError(
            'FAILED_PRECONDITION: Error reading "weights.a" [OS error 5: Input/output error]'
        ),
    ],
)
def test_a_read_error_moves_nothing(error, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise Exception("Encountered error while reading array index") from error

    save(tmp_path, [1, 2])
    before = snapshot(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="couldn't read"):
        patch.setattr(ocp.PyTreeCheckpointHandler, "restore", fail)
        restore(tmp_path)
    assert snapshot(tmp_path) == before and restore(tmp_path).position["step"] == 2


def test_a_file_that_the_system_cant_open_isnt_taken_for_missing(tmp_path):
    save(tmp_path, [1, 2])
    (manifest := tmp_path / "checkpoints/2/arrays/manifest.ocdbt").unlink()
    manifest.symlink_to(manifest)
    with pytest.raises(UserError, match="symbolic links"):
        restore(tmp_path)
    assert checkpoints.saved_steps(tmp_path) == [1, 2]


@pytest.mark.parametrize("seconds", [0.02, 1.3, 70, 400])
def test_saves_come_by_the_clock_however_slow_a_step_is(seconds, monkeypatch):
    clock, looks, saves = [0.0], [], [0.0]
    monkeypatch.setattr(save_timer.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(save_timer.hosts, "gather", lambda value: looks.append(value) or [value])
    timer = save_timer.SaveTimer(minutes=3)
    while clock[0] < 2000:
        clock[0] += seconds
        if timer.is_due():
            saves.append(clock[0])
            timer.restart()
    assert 180 <= np.diff(saves).min() <= np.diff(saves).max() <= 190 + seconds
    assert len(looks) < 40 * len(saves)
