import errno
import io
import json
import shutil
import struct
import sys
import threading

import numpy as np
from tensorboardX import event_file_writer
from tensorboardX.proto.event_pb2 import Event

from tests.support.runs import TOY, history
from vps_jax.main import main
from vps_jax.training import tensorboard
from vps_jax.training.logs import Log


def logged_steps(folder):
    """Read from TFRecord's framing: a length, a checksum, the event, and a checksum."""
    steps = set()
    for path in folder.iterdir():
        content, start = path.read_bytes(), 0
        while start < len(content):
            (length,) = struct.unpack_from("Q", content, start)
            event = Event.FromString(content[start + 12 : start + 12 + length])
            steps |= {event.step for value in event.summary.value if value.tag == "loss"}
            start += length + 16
    return steps


def test_a_failed_write_loses_nothing_and_stops_nothing(tmp_path, monkeypatch, capsys):
    write, failed = event_file_writer.EventsWriter.write_event, threading.Event()

    def fail_once(writer, event):
        if event.step == 5 and not failed.is_set():
            failed.set()
            raise OSError(errno.EIO, "Input/output error")
        write(writer, event)

    monkeypatch.setattr(event_file_writer.EventsWriter, "write_event", fail_once)
    monkeypatch.setattr(tensorboard, "_FLUSH_SECONDS", 0.01)
    log = Log(tmp_path, resumed_step=0)
    for step in range(1, 101):
        log.scalars("train", step, {"loss": 1 / step})
    log.pictures(100, {"frame": np.zeros((4, 4, 3), np.uint8)})
    failed.wait()
    log.close()
    assert logged_steps(tmp_path / "tensorboard") == set(range(1, 101))
    assert "Input/output error" in capsys.readouterr().err


def test_a_write_that_hangs_is_left_behind(tmp_path, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(event_file_writer.EventsWriter, "write_event", lambda *_: released.wait())
    monkeypatch.setattr(tensorboard, "_FLUSH_SECONDS", 0.01)
    monkeypatch.setattr(tensorboard, "_CLOSE_SECONDS", 0.01)
    log = Log(tmp_path, resumed_step=0)
    for step in range(1, 101):
        log.scalars("train", step, {"loss": 0.5})
    log.save()
    log.close()
    released.set()
    assert len((tmp_path / "history.jsonl").read_text().splitlines()) == 100


def test_the_history_is_written_once_it_can_be(tmp_path, capsys):
    log = Log(tmp_path, resumed_step=0)
    log.scalars("train", 1, {"loss": 0.5})
    (tmp_path / "history.jsonl").mkdir()
    log.save()
    (tmp_path / "history.jsonl").rmdir()
    log.save()
    log.close()
    assert json.loads((tmp_path / "history.jsonl").read_text())["loss"] == 0.5
    assert "Can't write" in capsys.readouterr().err


def test_a_damaged_history_and_a_full_log_stop_nothing(toy_run, tmp_path, monkeypatch):
    class Full(io.StringIO):
        def write(self, text):
            raise OSError(errno.ENOSPC, "No space left on device")

    run = shutil.copytree(toy_run, tmp_path / "run")
    with (run / "history.jsonl").open("a") as file:
        file.write('{"stage": "sta')
    monkeypatch.setattr(sys, "stderr", Full())
    assert main([TOY, "--config.stages.stage3.steps=3", f"--workdir={run}"]) == 0
    assert [entry["step"] for entry in history(run)] == [1, 2, 3, 4, 5, 6, 7]
