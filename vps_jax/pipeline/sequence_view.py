"""A prepared copy as TFDS's users see it: one example a sequence, whose frames decode lazily."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from vps_jax.cameras.calibration import Calibration
from vps_jax.datasets.base import Frame, FrameSequence
from vps_jax.errors import UserError
from vps_jax.io.images import decode_image
from vps_jax.structures import VOID, LabelSpace

Example = dict[str, Any]

_UNCALIBRATED = Calibration((0, 0), (0,) * 9, (0,) * 9)


def sequence_features(labels: LabelSpace | None) -> tfds.features.FeaturesDict:
    """Without `labels`, as before a class list has been read, the classes have no names."""
    features, names = tfds.features, list(labels.names) if labels else None
    one_channel = (None, None, 1)
    segment = {
        "label": features.ClassLabel(names=names, doc="The segment's class."),
        "track_id": features.Scalar(np.int32, doc="Its value in `instance`."),
    }
    frame = {
        "name": features.Text(doc="The frame's name in the benchmark."),
        "image": features.Image(doc="RGB, upright."),
        "labelled": features.Scalar(
            np.bool_, doc="Whether the frame has a label. Without one, every pixel is void."
        ),
        "scored": features.Scalar(
            np.bool_, doc="Whether the benchmark scores it, which it may do on a withheld label."
        ),
        "semantic": features.LabeledImage(
            labels=names, shape=one_channel, doc=f"Each pixel's class; {VOID} is void."
        ),
        "instance": features.Tensor(
            shape=one_channel,
            dtype=np.int32,
            encoding="zlib",
            doc="Each pixel's track id; 0 for stuff, crowds and void. An object is a class and a "
            "track id, and keeps both throughout its scene.",
        ),
        "segments": features.Sequence(segment, doc="The frame's segments, void aside."),
        "coverage": features.Image(shape=one_channel, doc="How many cameras see each pixel."),
    }
    camera = {
        "size": features.Tensor(shape=(2,), dtype=np.int32, doc="Height and width, in pixels."),
        "intrinsic": features.Tensor(
            shape=(9,), dtype=np.float32, doc="f_u, f_v, c_u, c_v in pixels; k1, k2, p1, p2, k3."
        ),
        "rotation": features.Tensor(
            shape=(3, 3),
            dtype=np.float32,
            doc="From the camera's axes to the vehicle's: x forward, y left, z up.",
        ),
    }
    return features.FeaturesDict(
        {
            "name": features.Text(doc="The sequence's name in the benchmark."),
            "scene": features.Text(doc="The recording. Its cameras share times and track ids."),
            "camera": features.FeaturesDict(camera, doc="Its calibration; zeros outside a rig."),
            "frames": features.Dataset(frame, doc="One camera's frames, evenly spaced, in order."),
        }
    )


class _DecodedOnAccess[T](Sequence[Example]):
    """A random-access data source, as Grain and PyTorch take them. It can be pickled."""

    def __init__(self, items: Sequence[T], image_decoder: tfds.decode.Decoder | None) -> None:
        self._items, self._image_decoder = items, image_decoder

    def _decode(self, item: T) -> Example:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._decode(item) for item in self._items[index]]
        return self._decode(self._items[index])

    def __getitems__(self, indices: Iterable[int]) -> list[Example]:
        return [self[index] for index in indices]


class FrameSource(_DecodedOnAccess[Frame]):
    """A sequence's frames. A whole drive of them, decoded at once, would take gigabytes."""

    def __repr__(self) -> str:
        return f"FrameSource({len(self)} frames)"

    def _decode(self, item: Frame) -> Example:
        assert item.image is not None
        content, label = item.image.read(), item.label() if item.label else None
        # TFDS's own decoder ignores EXIF rotation, keeps alpha, and overflows on 16-bit images.
        decoder = self._image_decoder
        image = decoder.decode_example_np(content) if decoder else decode_image(content)
        if label:
            semantic, instance = label.semantic.astype(np.uint8), label.instance
            kept = label.classes != VOID
            classes, track_ids = label.classes[kept], label.track_ids[kept]
        else:
            size = (decode_image(content) if decoder else image).shape[:2]
            semantic, instance = np.full(size, VOID, np.uint8), np.zeros(size, np.int32)
            classes = track_ids = np.zeros(0, np.int32)
        coverage = item.coverage() if item.coverage else np.ones_like(semantic)
        return {
            "name": item.name.encode(),
            "image": image,
            "labelled": label is not None,
            "scored": item.scored,
            "semantic": semantic[..., None],
            "instance": instance[..., None],
            "segments": {"label": classes.astype(np.int64), "track_id": track_ids},
            "coverage": coverage[..., None],
        }


class SequenceSource(_DecodedOnAccess[FrameSequence]):
    """What `tfds.data_source` returns. Its examples have `dataset_info.features`."""

    def __init__(
        self,
        sequences: Sequence[FrameSequence],
        dataset_info: tfds.core.DatasetInfo,
        split: tfds.typing.SplitArg,
        decoders: Any = None,
    ) -> None:
        super().__init__(sequences, _image_decoder(decoders, dataset_info))
        self.dataset_info, self.split = dataset_info, split

    def __repr__(self) -> str:
        """Grain checks this text when it restores an iterator, so it holds no address."""
        return f"SequenceSource(name={self.dataset_info.name}, split={self.split!r})"

    def _decode(self, item: FrameSequence) -> Example:
        calibration = item.calibration or _UNCALIBRATED
        return {
            "name": item.name.encode(),
            "scene": (item.scene or item.name).encode(),
            "camera": {
                "size": np.array(calibration.size, np.int32),
                "intrinsic": np.array(calibration.intrinsic, np.float32),
                "rotation": np.array(calibration.rotation, np.float32).reshape(3, 3),
            },
            "frames": FrameSource(item.frames, self._image_decoder),
        }


def _image_decoder(decoders: Any, info: tfds.core.DatasetInfo) -> tfds.decode.Decoder | None:
    """From TFDS's `decoders` argument. Only the image is stored as its feature declares it."""
    match decoders:
        case {"frames": {"image": decoder}} if decoders == {"frames": {"image": decoder}}:
            decoder.setup(feature=info.features["frames"]["image"])
            return decoder
    if decoders:
        raise UserError("only the image takes a decoder, as {'frames': {'image': DECODER}}.")
    return None
