"""Whole commands, start-up included, on small and large inputs."""

import importlib.util
import itertools
import os
import pathlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks import scenes
from benchmarks.networks import random_model
from benchmarks.scoring import write_clips
from benchmarks.timing import median_seconds, run_command
from configs import kitti_step_r18
from vps_jax.config.deeplab import vps_transformer
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.formats.step import encode_step
from vps_jax.inference.predictor import Predictor
from vps_jax.io.images import encode_image
from vps_jax.io.scaling import resize_image, resize_slots
from vps_jax.io.video_writer import VideoWriter
from vps_jax.structures import Size
from vps_jax.weights.model_files import save_model


def _run(*words: str) -> tuple[float, float]:
    return run_command([sys.executable, "-m", "vps_jax.main", *words])


def _frames(size: Size) -> Iterator[np.ndarray]:
    return itertools.cycle(resize_image(scenes.picture(time), size) for time in range(22))


def _video(path: pathlib.Path, size: Size, length: int) -> pathlib.Path:
    movie = VideoWriter(path, 30)
    for frame in itertools.islice(_frames(size), length):
        movie.write(frame)
    movie.close()
    return path


def _predict(model: pathlib.Path, source: pathlib.Path) -> tuple[float, float]:
    output = tempfile.mkdtemp(dir=model)
    return _run("predict", f"--model={model}", f"--input={source}", f"--output={output}")


def predict_cli() -> dict[str, Any]:
    """Seconds a frame of the whole command on 1080p video, beside the bare stream.

    Start-up is the same for any length, so it is taken out by the difference of two.
    """
    lengths, size, saved = (4, 24), (1080, 1920), random_model(vps_transformer(), 1024)
    with tempfile.TemporaryDirectory() as scratch:
        save_model(folder := pathlib.Path(scratch), saved)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{scratch}/compiled"
        videos = [_video(folder / f"{length}.mp4", size, length) for length in lengths]
        (first, _), (short, small_peak), (long, peak) = (
            _predict(folder, video) for video in (videos[0], *videos)
        )
    stream = Predictor(saved).stream(_frames(size))
    return {
        "ours": (long - short) / (lengths[1] - lengths[0]),
        "peer": median_seconds(lambda: next(stream), rounds=11)[0],
        "four_frames_first_time": first,
        "four_frames_again": short,
        "peak_mib": peak,
        "peak_mib_at_four_frames": small_peak,
    }


def _predict_inputs(folder: pathlib.Path) -> Iterator[tuple[str, tuple[float, float]]]:
    save_model(folder, random_model(kitti_step_r18.get_config(), 384))
    short = _video(folder / "short.mp4", (720, 1280), 30)
    _predict(folder, short)  # Compiles.
    yield "predict, 30 frames of 720p", _predict(folder, short)
    yield "predict, 300 frames", _predict(folder, _video(folder / "long.mp4", (720, 1280), 300))
    yield "predict, 30 frames of 4K", _predict(folder, _video(folder / "4k.mp4", (2160, 3840), 30))
    (mixed := folder / "mixed").mkdir()
    for number in range(30):
        picture = resize_image(scenes.picture(0), (600, 800 + 13 * number))
        (mixed / f"{number}.jpg").write_bytes(encode_image(picture, ".jpg"))
    yield "predict, 30 sizes from 4:3 to 2:1", _predict(folder, mixed)


def _prepare(folder: pathlib.Path, count: int) -> tuple[float, float]:
    truth, size = scenes.clip(0, frames=1)[0][0], (375, 1242)
    label = encode_step(truth._replace(slots=resize_slots(truth.slots, size)))
    for kind, content in ("images", encode_image(next(_frames(size)))), ("panoptic_maps", label):
        (video := folder / "source" / kind / "train/0000").mkdir(parents=True)
        for number in range(count):
            (video / f"{number:06}.png").write_bytes(content)
    return _run(
        "prepare", "--dataset=kitti_step", f"--source={folder}/source", f"--data_dir={folder}/data"
    )


def _import(folder: pathlib.Path, **sizes: Any) -> tuple[float, float]:
    import transformers

    swin = transformers.SwinConfig(out_features=[f"stage{n}" for n in (1, 2, 3, 4)], **sizes)
    config = transformers.Mask2FormerConfig(
        backbone_config=swin, id2label=dict(enumerate(CITYSCAPES.names))
    )
    transformers.Mask2FormerForUniversalSegmentation(config).save_pretrained(folder / "saved")
    return _run("import", f"--source={folder}/saved", f"--output={folder}/model")


def _timings(new_folder: Callable[[], pathlib.Path]) -> Iterator[tuple[str, tuple[float, float]]]:
    yield "--help", _run("--help")
    yield from _predict_inputs(new_folder())
    for count in 200, 2000:
        yield f"prepare, {count} frames", _prepare(new_folder(), count)
    for clips in 5, 50:
        write_clips(folder := new_folder(), clips)
        common, ours = ("--dataset=cityscapes_vps",), f"{folder}/predictions"
        truth, frames = f"--truth={folder}/truth", f"{6 * clips} frames"
        yield f"score, {frames}", _run("score", *common, truth, f"--predictions={ours}")
        yield (
            f"track, {frames}",
            _run("track", *common, f"--predictions={ours}", f"--output={folder}/tracked"),
        )
        runs = f"a={ours}", f"b={folder}/tracked"
        yield (
            f"compare, {frames}",
            _run("compare", *common, truth, f"--output={folder}/both", *runs),
        )
    if importlib.util.find_spec("transformers"):
        yield "import, Swin-T", _import(new_folder())
        large = {"embed_dim": 192, "depths": (2, 2, 18, 2), "num_heads": (6, 12, 24, 48)}
        yield "import, Swin-L", _import(new_folder(), **large)


def commands() -> dict[str, Any]:
    """Seconds and peak memory. The large input is ten times the small one."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{scratch}/compiled"
        timings = _timings(lambda: pathlib.Path(tempfile.mkdtemp(dir=scratch)))
        return {"ours": None, "peer": None} | {
            name: f"{seconds:.2f} s, {peak:.0f} MiB" for name, (seconds, peak) in timings
        }
