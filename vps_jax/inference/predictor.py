"""The streaming predictor, which `predict`, `evaluate` and the Python API all run."""

import collections
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from vps_jax.cameras.calibration import Calibration
from vps_jax.cameras.stitching import Stitcher
from vps_jax.errors import UserError, choose
from vps_jax.inference.step import Input, Output, Program, State, first_state, step_together
from vps_jax.io.clock import Cut, Pairs, with_seconds
from vps_jax.io.files import PathLike
from vps_jax.io.images import MAX_SIDE, check_frame_size
from vps_jax.io.scaling import MAX_ASPECT, pad_image, resize_image, resize_slots, scaled_size
from vps_jax.models import build_model
from vps_jax.models.base import SIZE_MULTIPLE, Model
from vps_jax.models.variables import as_variables
from vps_jax.structures import OUTPUT_STRIDE, Panoptic, Size
from vps_jax.tracking import TRACKERS, Tracker
from vps_jax.tracking.base import grown
from vps_jax.weights.initial import open_model
from vps_jax.weights.model_files import SavedModel

# Of pictures as cameras and data sets have them, so that most frames need little padding.
_ASPECTS = (1, 5 / 4, 4 / 3, 3 / 2, 16 / 9, 2, 2.4, 3, 10 / 3, MAX_ASPECT)
_FULL = "A frame has about as many objects as this model can find, so it may have missed some."


class Result(NamedTuple):
    """One frame's outputs, as NumPy arrays at the frame's size."""

    frame: np.ndarray
    tracked: dict[str, Panoptic]  # By tracker.
    logits: np.ndarray | None  # [H, W, classes], on request.
    flow: np.ndarray | None  # [H, W, 2] (dy, dx) to the frame before, on request.


def check_tracker(name: str, model: Model) -> Tracker:
    """The tracker of that name, if the model gives what it needs."""
    tracker = choose("tracker", name, TRACKERS)
    if tracker.needs and tracker.needs not in model.gives:
        raise UserError(
            f"the {name} tracker needs {tracker.needs}, which this model lacks. Try memory."
        )
    return tracker


class Predictor:
    """Segments and tracks videos. Each call of `stream` or `results` is a new video."""

    def __init__(
        self,
        saved: SavedModel,
        tracker: str | None = None,
        size: int | None = None,
        precision: str = "auto",
        device: Any = None,
        grows: bool = False,
    ) -> None:
        """If it `grows`, a crowd raises the model's limit on objects. Scoring keeps it fixed."""
        self.saved, self.grows = saved, grows
        self.labels = saved.labels
        self.tracker = tracker or saved.tracker
        self.size = saved.size if size is None else size
        if not SIZE_MULTIPLE <= self.size <= MAX_SIDE // 2:
            raise UserError(f"size must be from {SIZE_MULTIPLE} to {MAX_SIDE // 2}, not {size}.")
        self.model = build_model(saved.settings, saved.labels, precision)
        check_tracker(self.tracker, self.model)
        self._device = device or jax.local_devices()[0]
        self.variables = jax.device_put(as_variables(saved.weights), self._device)

    @property
    def trackers(self) -> list[str]:
        """The names of the built-in trackers that this model can feed."""
        built_in = TRACKERS.built_in.items()
        return [name for name, tracker in built_in if tracker.needs in ("", *self.model.gives)]

    def program(self, trackers: Sequence[str] = ()) -> Program:
        """What its step is compiled for: by default, with its own tracker."""
        names = tuple(dict.fromkeys(trackers or [self.tracker]))
        for name in names:
            check_tracker(name, self.model)
        return Program(self.model, self.saved.fill_void, names)

    def stream(
        self, frames: Iterable[np.ndarray], rate: float | None = None
    ) -> Iterator[tuple[np.ndarray, Panoptic]]:
        """For each [H, W, 3] uint8 RGB frame, that frame and its result at the same size.

        `rate` is in frames a second. A video from `read_video` knows each frame's time.
        """
        for result in self.results(frames, rate=rate):
            yield result.frame, result.tracked[self.tracker]

    def stream_rig(
        self,
        moments: Iterable[Sequence[np.ndarray]],
        rig: Sequence[Calibration] | None = None,
        stitching: str | None = None,
        rate: float | None = None,
    ) -> Iterator[list[tuple[np.ndarray, Panoptic]]]:
        """`stream` for synchronised cameras, which share their ids. A moment has a frame of each.

        Without a `rig`, cameras go from left to right. `stitching` is projection, strips or none.
        """
        stitcher = Stitcher(stitching, rig)
        for results in self.rig_results(moments, rate=rate):
            views = [result.tracked[self.tracker] for result in results]
            views = stitcher.step(views) if len(views) > 1 else views
            yield [(result.frame, view) for result, view in zip(results, views)]

    def results(
        self,
        frames: Iterable[np.ndarray],
        trackers: Sequence[str] = (),
        logits: bool = False,
        flow: bool = False,
        rate: float | None = None,
    ) -> Iterator[Result]:
        """Like `stream`, with several trackers on one pass of the network, and logits and flow."""
        moments = Pairs(([frame], seconds) for frame, seconds in with_seconds(frames, rate))
        for (result,) in self.rig_results(moments, trackers, logits, flow):
            yield result

    def rig_results(
        self,
        moments: Iterable[Sequence[np.ndarray]],
        trackers: Sequence[str] = (),
        logits: bool = False,
        flow: bool = False,
        rate: float | None = None,
    ) -> Iterator[list[Result]]:
        """`results` for each camera, with ids of its own. Cameras of one shape run as a batch."""
        program = self.program(trackers)
        states: dict[int, State] = {}  # By camera.
        sizes: list[Size] = []  # A change of size is a cut.
        has_warned = False
        for frames, seconds in with_seconds(moments, rate):
            if sizes and len(frames) != len(sizes):
                raise UserError(
                    f"a moment has {len(frames)} frames, and the first had {len(sizes)}."
                )
            last_sizes, sizes = sizes, [_frame_size(frame) for frame in frames]
            batches: dict[Size, dict[int, Input]] = collections.defaultdict(dict)
            for camera, (frame, size) in enumerate(zip(frames, sizes)):
                extent = self.scaled_size(size)
                padded = self.padded_size(extent)
                image = pad_image(resize_image(frame, extent), padded)
                batches[padded][camera] = Input(
                    image, np.array(extent, np.int32), np.float32(seconds)
                )
                if not last_sizes or size != last_sizes[camera] or isinstance(seconds, Cut):
                    state = first_state(program, padded, states.get(camera))
                    placed = jax.device_put(state, self._device)
                    states[camera] = placed._replace(started=state.started)

            stepped = self._step(program, states, batches)
            while self.grows and any(output.is_full for _, output in stepped.values()):
                if not (model := program.model.with_more_objects()):
                    if not has_warned:
                        logging.warning(_FULL)
                    has_warned = True
                    break
                program = program._replace(model=model)
                for padded, batch in batches.items():
                    states |= {x: grown(states[x], first_state(program, padded)) for x in batch}
                stepped = self._step(program, states, batches)
            states = {camera: state for camera, (state, _) in stepped.items()}
            outputs = {camera: output for camera, (_, output) in stepped.items()}
            yield [
                self._result(x, outputs[camera], logits, flow) for camera, x in enumerate(frames)
            ]

    def _step(
        self, program: Program, states: dict[int, State], batches: dict[Size, dict[int, Input]]
    ) -> dict[int, tuple[State, Output]]:
        """By camera."""
        stepped: dict[int, tuple[State, Output]] = {}
        for batch in batches.values():
            inputs = [states[camera] for camera in batch], list(batch.values())
            stepped |= zip(batch, step_together(program, self.variables, *inputs))
        return stepped

    def _result(self, frame: np.ndarray, output: Output, logits: bool, flow: bool) -> Result:
        """Without the padding, and at the frame's own size."""
        size = _frame_size(frame)
        extent, tracked = self.scaled_size(size), {}
        for name, panoptic in jax.device_get(output.tracked).items():
            slots = resize_slots(panoptic.slots[: extent[0], : extent[1]], size)
            tracked[name] = panoptic._replace(slots=slots)
        field = _at_frame_size(output.flow if flow else None, extent, size)
        return Result(
            frame,
            tracked,
            _at_frame_size(output.logits if logits else None, extent, size),
            None if field is None else field * np.divide(size, extent, dtype=np.float32),
        )

    def scaled_size(self, size: Size) -> Size:
        """At which the network sees a frame of `size`."""
        return scaled_size(size, self.size, self.saved.stretch)

    def padded_size(self, extent: Size) -> Size:
        """The first of a few shapes that holds a scaled frame, as each shape is compiled apart."""
        sides = [SIZE_MULTIPLE * math.ceil(round(x * self.size) / SIZE_MULTIPLE) for x in _ASPECTS]
        short, long = sides[0], next(side for side in sides if side >= max(extent))
        return (short, long) if extent[0] <= extent[1] else (long, short)

    def on(self, device: Any) -> Predictor:
        """The same predictor on another device."""
        if device == self._device:
            return self
        return Predictor(
            self.saved, self.tracker, self.size, self.model.dtype.name, device, self.grows
        )


def load(
    model: PathLike,
    tracker: str | None = None,
    size: int | None = None,
    things: Sequence[str] | None = None,
) -> Predictor:
    """The predictor of a run folder, or of a Mask2Former checkpoint's folder or name on the hub.

    `tracker` and `size` replace the model's own. `things` names a checkpoint's thing classes.
    """
    return Predictor(open_model(model, things), tracker, size, grows=True)


def _frame_size(frame: np.ndarray) -> Size:
    shape: tuple[int, ...] = getattr(frame, "shape", ())
    dtype = getattr(frame, "dtype", type(frame).__name__)
    if not isinstance(frame, np.ndarray) or shape[2:] != (3,) or dtype != np.uint8 or 0 in shape:
        raise UserError(f"a frame must be an [H, W, 3] uint8 NumPy array, not {dtype} {shape}.")
    check_frame_size(shape[0], shape[1])
    return shape[0], shape[1]


def _at_frame_size(field: Any, extent: Size, size: Size) -> np.ndarray | None:
    """[h, w, C] at the network's output stride, without its padding and at `size`."""
    if field is None:
        return None
    planes = []
    for plane in np.moveaxis(np.asarray(field, np.float32), -1, 0):
        enlarged = cv2.resize(plane, None, fx=OUTPUT_STRIDE, fy=OUTPUT_STRIDE)
        planes.append(resize_image(enlarged[: extent[0], : extent[1]], size))
    return np.stack(planes, -1)
