"""What a format is: a way to recognise files, to read masks from them, and to write them."""

import dataclasses
import functools
import os
import pathlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from vps_jax.errors import UserError
from vps_jax.formats.pairing import Key, Pairing, keys_of_files
from vps_jax.io.files import File, FileTree, write_atomically
from vps_jax.io.json_files import parse_json
from vps_jax.structures import LabelSpace, Panoptic

Reader = Callable[[], Panoptic]  # Decodes one frame. It may be called again, and from any thread.


@dataclasses.dataclass
class MaskSource:
    """The files to read, and what the caller knows about them."""

    tree: FileTree
    labels: LabelSpace
    # The frames that must have a mask, in order. If there are none, the files say which exist.
    wanted: Sequence[Key] = ()
    # The names of all the truth's frames, labelled or not, by scene and then by sequence.
    scenes: Mapping[str, Mapping[str, Sequence[str]]] = dataclasses.field(default_factory=dict)
    benchmark_format: str = ""  # The format that the data set's own scorer takes.
    clip_in_name: bool = False  # Whether a frame's name begins with its sequence's, and _.
    train_ids: Mapping[int, int] | None = None  # DeepLab2's class numbers, where they differ.
    format: str = ""  # The format's name, once the user has given it or it has been recognised.
    numbering: str = ""  # train_ids or label_ids, if the user has said which.
    subfolder: str = ""  # If set, the absolute path of the only part of the tree that counts.
    ignored: tuple[File, ...] = ()  # Files that belong to something else.

    @property
    def path(self) -> str:
        """The folder or zip that holds the files."""
        return self.subfolder or self.tree.sources[0]

    def find(self, pattern: str) -> dict[Any, File]:
        """The files whose paths end in a regular expression, by the text of its groups."""
        if self.subfolder:
            start = f"{self.subfolder}/".replace(".zip/", "/").removeprefix("/")
            pattern = f"(?={re.escape(start)})(?:.*?/)??{pattern}"
        found = self.tree.find(pattern)
        return {key: file for key, file in found.items() if file not in self.ignored}

    @functools.cached_property
    def json_files(self) -> list[tuple[File, Any]]:
        """Each JSON file with its content, parsed once for all the formats that look at it."""
        return [(file, file.decode(parse_json)) for file in self.find(r"([^/]+)\.json").values()]

    def pairing(self, paths: Iterable[str], suffix: str) -> Pairing:
        """The wanted frames or, without any, those that these SEQUENCE/FRAME paths name."""
        keys = self.wanted or keys_of_files(paths, self.clip_in_name)
        if not keys:
            raise UserError(f"{self.path} holds no {suffix} predictions.")
        return Pairing(keys)

    def name_of(self, file: File) -> str:
        """The file's path within the source, with a zip counted as a folder."""
        return os.path.relpath(file.path, self.path).replace(".zip/", "/")


class Destination(NamedTuple):
    """Where to write, and what is known beforehand."""

    folder: pathlib.Path
    labels: LabelSpace
    split: str = ""  # Set if the files are a submission for this split of a benchmark.
    frames: Sequence[Key] = ()  # The frames that will come. Empty if unknown, as for a video.
    details: str | None = None  # A JSON file that describes the entry to a benchmark's server.


class Writer:
    """Writes masks a frame at a time. Videos may be long, so it shouldn't hold on to frames."""

    takes_details = False
    thread_safe = False  # Whether frames may come in any order, from several threads at once.

    def __init__(self, destination: Destination) -> None:
        if destination.details and not self.takes_details:
            raise UserError("--details is for Waymo's submissions, and this isn't one.")
        self.destination = destination

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        """Each sequence's frames come in order. Those of a rig's cameras are interleaved."""
        raise NotImplementedError

    def finish(self) -> None:
        """Writes what lists the frames. It comes last, so a broken-off submission has none."""

    def path_of(self, name: str) -> pathlib.Path:
        """From a path within the destination. One that leads out of it is refused."""
        if ".." in name.split("/"):
            raise UserError(f"{name} would lie outside {self.destination.folder}.")
        return self.destination.folder / name

    def save(self, name: str, content: bytes | str) -> None:
        """Writes one whole file, by its path within the destination."""
        write_atomically(self.path_of(name), content)


class Masks(NamedTuple):
    """What a format has found. Pixels are decoded only when a frame's reader is called."""

    frames: dict[Key, Reader]  # In order.
    ids_span_classes: bool = False  # Whether an id alone names an object, whatever its class.
    numbering: str = ""  # train_ids or label_ids, for formats that may hold either.
    # Writes new masks for these frames under the names, and with the class numbers and other
    # fields, that they came with. Without it, `track` uses the format's own writer.
    rewriter: Callable[[Destination], Writer] | None = None
    format: str = ""  # The format's name, which `Format.read_all` fills in.

    @property
    def format_spec(self) -> str:
        """As `--format` would name these files."""
        return f"{self.format}:{self.numbering}" if self.numbering else self.format


@dataclasses.dataclass(frozen=True)
class Format:
    """An entry of `FORMATS`. `file_per_frame` makes one from a decoder and an encoder."""

    read: Callable[[MaskSource], Masks] | None  # None for a format that holds no masks.
    writer: Callable[[Destination], Writer]
    # Whether the files are in this format. Without it, the format is read only when it is named.
    recognise: Callable[[MaskSource], bool] | None = None

    def read_all(self, source: MaskSource) -> Masks:
        """Calls `read`, and checks that it has found exactly the wanted frames."""
        if self.read is None:
            raise UserError(f"the {source.format} format holds no masks, and can only be written.")
        masks = self.read(source)
        frames = Pairing(source.wanted or list(masks.frames)).complete(masks.frames, "prediction")
        if not frames:
            raise UserError(f"{source.path} holds no {source.format} predictions.")
        return masks._replace(frames=frames, format=source.format)
