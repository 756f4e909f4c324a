"""Formats in which each frame is one file that holds its classes and track ids."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping

from vps_jax.errors import about
from vps_jax.formats import vip_pairs
from vps_jax.formats.base import Destination, Format, Masks, MaskSource, Reader, Writer
from vps_jax.formats.numbering import Numbering, choose_numbering, pixel_numberings
from vps_jax.formats.pairing import Key
from vps_jax.io.files import File
from vps_jax.structures import Panoptic

Decoder = Callable[[bytes], Panoptic]
Encoder = Callable[[Panoptic], bytes]


def file_per_frame(suffix: str, decode: Decoder, encode: Encoder, recognise: bool = True) -> Format:
    """The format whose files are SEQUENCE/FRAME + `suffix`, such as ".npz".

    `decode` and `encode` keep class numbers as they are: pairing files with frames, telling train
    ids from label ids, and checking the classes are done here. With `recognise`, any folder that
    has files with this suffix is taken to be in this format.
    """

    def read(source: MaskSource) -> Masks:
        return read_frame_files(source, suffix, decode, pixel_numberings(source), encode)

    return Format(
        read,
        functools.partial(FrameFileWriter, suffix=suffix, encode=encode),
        (lambda source: bool(source.find(rf"(.+){re.escape(suffix)}"))) if recognise else None,
    )


def find_frame_files(source: MaskSource, suffix: str, usual_folder: str) -> dict[str, File]:
    """The files in `usual_folder` if there are any, or else all that have this suffix."""
    inside = source.find(rf"(.*/{usual_folder}/.+){re.escape(suffix)}")
    return inside or source.find(rf"(.+){re.escape(suffix)}")


def read_frame_files(
    source: MaskSource,
    suffix: str,
    decode: Decoder,
    numberings: list[Numbering],
    encode: Encoder | None = None,
) -> Masks:
    """Reads DeepLab2's output folders too. With `encode`, the files can be rewritten in place."""
    found = find_frame_files(source, suffix, "(?:raw_panoptic|panoptic_maps)")
    files, next_views = vip_pairs.pair_files(source, found, suffix)
    used = ((file.path, set(file.decode(decode).classes.tolist())) for file in files.values())
    numbering, labels = choose_numbering(source, numberings, used), source.labels

    def read(content: bytes) -> Panoptic:
        return numbering.to_classes(decode(content), labels)

    def readers(chosen: dict[Key, File]) -> dict[Key, Reader]:
        return {key: functools.partial(file.decode, read) for key, file in chosen.items()}

    frames = vip_pairs.stitch(readers(files), readers(next_views)) if next_views else readers(files)
    if encode is None:
        return Masks(frames, numbering=numbering.name)
    numbers = numbering.numbers()

    def encode_as_read(key: Key, panoptic: Panoptic) -> bytes:
        return encode(panoptic._replace(classes=numbers[panoptic.classes]))

    def rewriter(destination: Destination) -> Writer:
        return Rewriter(destination, source, files, encode_as_read)

    return Masks(frames, numbering=numbering.name, rewriter=rewriter)


class FrameFileWriter(Writer):
    """Writes SEQUENCE/FRAME + `suffix`."""

    thread_safe = True

    def __init__(self, destination: Destination, suffix: str, encode: Encoder) -> None:
        super().__init__(destination)
        self._suffix, self._encode = suffix, encode

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        self.save(f"{sequence}/{frame}{self._suffix}", self._encode(panoptic))


class Rewriter(Writer):
    """Gives each frame's new file the path that its old one has within the source."""

    thread_safe = True

    def __init__(
        self,
        destination: Destination,
        source: MaskSource,
        files: Mapping[Key, File],
        encode: Callable[[Key, Panoptic], bytes],
        copied: Iterable[File] = (),
    ) -> None:
        super().__init__(destination)
        self._copied = copied
        self._source, self._files, self._encode = source, files, encode

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        file = self._files[sequence, frame]
        with about(file.path):
            self.save(self._source.name_of(file), self._encode((sequence, frame), panoptic))

    def finish(self) -> None:
        for file in self._copied:
            self.save(self._source.name_of(file), file.read())
