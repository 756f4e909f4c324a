import json
import shutil

import filelock
import pytest

from tests.inference.test_predict import frames_of
from tests.io.test_video import write_video
from tests.support.helpers import snapshot, write_tree
from vps_jax.formats.result_folder import ResultWriter
from vps_jax.weights.model_files import load_model, save_model


@pytest.fixture
def predict(model, cli, tmp_path):
    (tmp_path / "in").mkdir()
    for name, count in ("a.mp4", 2), ("c.mp4", 3):
        write_video(tmp_path / "in" / name, frames_of((64, 128), count))
    words = ("predict", f"--model={model}", f"--input={tmp_path}/in", f"--output={tmp_path}/out")
    return lambda *flags, fails=False: cli(*words, *flags, fails=fails)


def frames_in(folder):
    return len(json.loads((folder / "panoptic.json").read_text())["images"])


def test_a_bad_video_does_not_stop_the_others(predict, tmp_path):
    write_tree(tmp_path, {"in/b.mp4": "not a video"})
    shutil.copy(tmp_path / "in/c.mp4", tmp_path / "in/C.mov")
    printed = predict(fails=True)
    assert "1 of 4 videos failed:\n  b.mp4: not a readable video" in printed
    assert "a.mp4: 2 frames. Tracks: " in printed and "out: 8 frames. Tracks: " in printed
    assert [frames_in(tmp_path / "out" / name) for name in ("a", "c.mp4", "C.mov")] == [2, 3, 3]

    stamp = (tmp_path / "out/a/panoptic.json").stat().st_mtime_ns
    shutil.copy(tmp_path / "in/a.mp4", tmp_path / "in/b.mp4")
    shutil.rmtree(tmp_path / "out/c.mp4")
    assert "4 videos in" in predict() and frames_in(tmp_path / "out/b") == 2
    assert (tmp_path / "out/a/panoptic.json").stat().st_mtime_ns == stamp
    assert frames_in(tmp_path / "out/c.mp4") == 3


def test_an_unfinished_video_is_done_again(predict, tmp_path, monkeypatch):
    flag, out = "--format=mots_txt,mot", tmp_path / "out"
    predict(flag, f"--output={tmp_path}/whole")
    write = ResultWriter.write

    def fill_the_disk(self, *args):
        if self.count == 2:
            self.close = lambda: None  # As if it were killed, too.
            raise OSError(28, "No space left on device")
        write(self, *args)

    with monkeypatch.context() as killed:
        killed.setattr(ResultWriter, "write", fill_the_disk)
        assert "No space left" in predict(flag, fails=True)
    notes = {"c/notes.txt": "mine", "c/instances_txt/mine.txt": "too"}
    write_tree(out, notes)
    assert predict(flag).count("Done already") == 1
    write_tree(tmp_path / "whole", notes)
    ours, whole = (
        {path.relative_to(x): content for path, content in snapshot(x).items()}
        for x in (out, tmp_path / "whole")
    )
    assert ours == whole


def test_what_is_refused(predict, model, tmp_path):
    assert "isn't a time" in predict("--start=soon", fails=True)
    predict()  # That run wrote no results, so its settings don't bind.
    saved = load_model(model)
    weights = {path: x + 1 for path, x in saved.weights.items()}
    save_model(tmp_path / "other", saved._replace(weights=weights))
    shutil.copy(tmp_path / "in/a.mp4", tmp_path / "in/new.mp4")
    shutil.copy(tmp_path / "in/a.mp4", tmp_path / "in/c.mp4")
    write_tree(tmp_path, {"out/new/tracks.csv": "mine", "theirs/predict.json": "{}"})
    before = snapshot(tmp_path)
    assert "--stride was 1, and is 2" in predict("--stride=2", fails=True)
    assert "--model was" in predict(f"--model={tmp_path}/other", fails=True)
    assert "isn't an empty folder" in predict(f"--output={tmp_path}/in", fails=True)
    assert "didn't write this" in predict(f"--output={tmp_path}/theirs", fails=True)
    with filelock.FileLock(tmp_path / "out/.lock"):
        assert "another predict" in predict(fails=True)
    printed = predict(fails=True)
    assert "c.mp4: it has changed" in printed and "new exists and isn't an empty" in printed
    assert snapshot(tmp_path) == before
