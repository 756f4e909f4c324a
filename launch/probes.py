"""Takes away each input through which a model uses time, and prints how its scores change.

A learned part that changes no score isn't working. The scenes are those of the run's val split.
"""

import argparse
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

import vps_jax
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Frame, FrameSequence, Source
from vps_jax.display.tables import as_text
from vps_jax.errors import choose
from vps_jax.evaluation.evaluate import at_model_spacing
from vps_jax.inference.predictor import Predictor
from vps_jax.inference.step import detect, first_state
from vps_jax.io.scaling import pad_image, resize_image, resize_slots
from vps_jax.metrics import Scorer
from vps_jax.pipeline import prepared
from vps_jax.structures import Detection, Size
from vps_jax.tracking import TRACKERS, Tracking, memory
from vps_jax.tracking.memory.tracks import Odds, Settings

OWN_PAST, OTHER_PAST = "As it is", "Another scene's past"
# What each family's learned part remembers, by its field in the model's memory.
_REMEMBERED = {
    "vps_transformer": ".tokens",
    "vip_deeplab": ".features",
    "mask2former": "",
}
_BLIND = functools.partial(memory.step, settings=Settings(Odds(appearance=0.0)))
# Trackers that run on the model's own detections.
_OTHER_TRACKERS = {
    "`memory` tracker": TRACKERS["memory"],
    "`memory` without appearance": TRACKERS["memory"]._replace(step=_BLIND),
    "`iou` tracker: no flow": TRACKERS["iou"],
}


def _stream(
    predictor: Predictor,
    frames: Iterable[Frame],
    extent: Size,
    edit: Callable[[Any], Any] = lambda x: x,
) -> Iterator[tuple[Any, Detection]]:
    """The memory that each frame reads, after `edit`, and what is found in it at that `extent`."""
    remembered, size = None, predictor.padded_size(extent)
    for number, frame in enumerate(frames):
        image, started = pad_image(resize_image(frame.read_image(), extent), size), number > 0
        read = edit(remembered if started else first_state(predictor.program(), size).memory)
        inputs = (read, np.bool(started), image, np.array(extent, np.int32))
        remembered, found = detect(
            predictor.model, predictor.saved.fill_void, predictor.variables, *inputs
        )
        yield read, found._replace(image=image)


def _with_other_past(
    predictor: Predictor, frames: Sequence[Frame], other: Sequence[Frame], extent: Size
) -> Iterator[tuple[Any, Detection]]:
    field = _REMEMBERED[predictor.saved.settings.family]
    theirs = _stream(predictor, itertools.cycle(other), extent)

    def swap(remembered: Any) -> Any:
        return jax.tree.map_with_path(
            lambda path, own, other: other if field in jax.tree_util.keystr(path) else own,
            remembered,
            next(theirs)[0],
        )

    return _stream(predictor, frames, extent, swap)


def probe(predictor: Predictor, sequences: list[FrameSequence]) -> dict[str, dict[str, Any]]:
    """Scores by condition. `hidden_error` is the share of hidden pixels with a wrong class."""
    protocol = get_dataset(predictor.saved.dataset).protocol
    videos = [sequence for sequence in sequences if len(sequence.frames) > 1]
    conditions = (
        dict.fromkeys((OWN_PAST, OTHER_PAST), TRACKERS[predictor.tracker]) | _OTHER_TRACKERS
    )
    scorers = {name: Scorer(predictor.labels, protocol) for name in conditions}
    hidden = {name: np.zeros(2) for name in conditions}  # Wrong pixels, and all.
    for number, video in enumerate(videos):
        other = videos[(number + len(videos) // 2) % len(videos)]
        trackings = {name: Tracking(tracker) for name, tracker in conditions.items()}
        size = video.frames[0].read_image().shape[:2]
        rows, columns = extent = predictor.scaled_size(size)
        streams = (
            _stream(predictor, video.frames, extent),
            _with_other_past(predictor, video.frames, other.frames, extent),
        )
        for frame, (_, own), (_, swapped) in zip(video.frames, *streams):
            truth = frame.label and frame.label()
            unseen = frame.hidden() if frame.hidden and frame is not video.frames[0] else None
            for name in conditions:
                detection = swapped if name == OTHER_PAST else own
                result: Any = jax.device_get(trackings[name].step(detection))
                if not truth:
                    continue
                result = result._replace(slots=resize_slots(result.slots[:rows, :columns], size))
                scorers[name].update(truth, result, video.name)
                if unseen is not None:
                    wrong = (result.semantic != truth.semantic)[unseen]
                    hidden[name] += wrong.sum(), wrong.size
    return {
        name: scorers[name].result() | {"hidden_error": wrong / count if count else None}
        for name, (wrong, count) in hidden.items()
    }


def probe_run(
    folder: str, source: str = "", data_dir: str = "", scenes: int = 0
) -> dict[str, dict[str, Any]]:
    """`scenes` is how many generated ones to use, starting with those of the run's val split."""
    predictor = vps_jax.load(folder)
    saved = predictor.saved
    choose("model family", saved.settings.family, _REMEMBERED)
    dataset, origin = get_dataset(saved.dataset), Source(source, saved.scenes)
    if scenes:
        origin.scenes["val_scenes"] = scenes
    if dataset.download:
        split = prepared.open_split(dataset, origin, "val", data_dir, saved.data_checksum)
    else:  # Only the generator knows what is hidden.
        split = dataset.open(origin, "val")
    return probe(predictor, at_model_spacing(predictor, dataset, split.sequences)[0])


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m launch.probes", description=__doc__)
    parser.add_argument("run", help="a run's folder")
    parser.add_argument("--source", default="", help="the data set's folders or zips")
    parser.add_argument("--data_dir", default="", help="where prepared data is kept")
    parser.add_argument("--scenes", type=int, default=0, help="more generated scenes than val has")
    args = parser.parse_args(argv)
    try:
        results = probe_run(args.run, args.source, args.data_dir, args.scenes)
    except (vps_jax.UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    columns = ("pq", "vpq", "vpq_things", "stq", "aq", "hidden_error")
    rows = [
        [name, *("n/a" if scores[x] is None else f"{100 * scores[x]:.1f}" for x in columns)]
        for name, scores in results.items()
    ]
    print(as_text([["Percent", *columns], *rows]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
