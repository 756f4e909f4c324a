"""Formats as another package would write them: one of a file a frame, one of a file a sequence."""

import io
import json

import numpy as np

from vps_jax import Panoptic
from vps_jax.formats import Format, Masks, Writer, file_per_frame


def decode(content):
    with np.load(io.BytesIO(content)) as arrays:
        return Panoptic.from_maps(arrays["semantic"], arrays["instance"])


def encode(panoptic):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, semantic=panoptic.semantic, instance=panoptic.instance)
    return buffer.getvalue()


NPZ = file_per_frame(".npz", decode, encode)


class LinesWriter(Writer):
    def write(self, sequence, frame, panoptic):
        line = json.dumps([frame, panoptic.semantic.tolist(), panoptic.instance.tolist()])
        self.destination.folder.mkdir(parents=True, exist_ok=True)
        with (self.destination.folder / f"{sequence}.jsonl").open("a") as file:
            print(line, file=file)


def find_lines(source):
    return source.find(r"([^/]+)\.jsonl")


def read_lines(source):
    frames = {}
    for sequence, file in find_lines(source).items():
        for frame, *maps in map(json.loads, file.read().splitlines()):
            frames[sequence, frame] = lambda maps=maps: Panoptic.from_maps(*maps)
    return Masks(frames)


LINES = Format(read_lines, LinesWriter, recognise=lambda source: bool(find_lines(source)))
BOXES = Format(None, LinesWriter)
