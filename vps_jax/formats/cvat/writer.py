"""Writes CVAT's XML, with masks. Each sequence has a file of its own.

An object's id is its masks' group, which CVAT keeps, and their attribute `track_id`.
"""

import itertools
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from vps_jax.formats.base import Destination
from vps_jax.formats.categories import IGNORE
from vps_jax.formats.regions import Segment
from vps_jax.formats.shape_writer import ShapeWriter
from vps_jax.structures import VOID, Size, find_runs

_START = '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n  <version>1.1</version>\n'
_STILLS = "annotations"  # The file that they share.
_THING_ATTRIBUTES = {"track_id": ("text", ""), "iscrowd": ("checkbox", "false")}


def _add(parent: Element, tag: str, **children: object) -> Element:
    element = SubElement(parent, tag)
    for name, value in children.items():
        SubElement(element, name).text = str(value)
    return element


def _as_text(element: Element) -> str:
    indent(element, level=1)
    return f"  {tostring(element, 'unicode')}\n"


class _MaskWriter(ShapeWriter):
    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self.ends: dict[str, int] = {}  # By file: one past its last frame's number.

    def mask(self, segment: Segment, lasting: bool) -> tuple[Element, dict[str, str]]:
        """The element, and the attributes of what owns it."""
        pixels = segment.crop().ravel()
        counts = [0] * int(pixels[0]) + find_runs(pixels)[1].tolist()
        box = dict(zip(("left", "top", "width", "height"), map(str, segment.box())))
        mask = Element("mask", box, occluded="0", rle=", ".join(map(str, counts)), z_order="0")
        name = IGNORE if segment.label == VOID else self.labels.names[segment.label]
        owner = {"label": name, "source": "auto"}
        if self.is_thing(segment) and not segment.track_id:
            SubElement(mask, "attribute", name="iscrowd").text = "true"
        elif self.is_thing(segment) and lasting:
            owner["group_id"] = str(segment.track_id)
            SubElement(mask, "attribute", name="track_id").text = owner["group_id"]
        return mask, owner

    def meta(self, name: str, mode: str) -> Element:
        meta, end = Element("meta"), self.ends[name]
        task = _add(meta, "task", name=name, size=end, mode=mode, start_frame=0, stop_frame=end - 1)
        labels = SubElement(task, "labels")
        classes = zip(self.labels.names, self.labels.is_thing, self.labels.colors)
        for label_name, is_thing, color in *classes, (IGNORE, False, (0, 0, 0)):
            fields = {"color": f"#{bytes(color).hex()}", "type": "any", "isthing": int(is_thing)}
            attributes = SubElement(_add(labels, "label", name=label_name, **fields), "attributes")
            for attribute, (kind, default) in _THING_ATTRIBUTES.items() if is_thing else ():
                fields = {"input_type": kind, "default_value": default, "values": default}
                _add(attributes, "attribute", name=attribute, mutable=False, **fields)
        return meta

    def save_file(self, name: str, meta: Element, last: Iterable[Element] = ()) -> None:
        body = itertools.chain(self.spool.read(name), map(_as_text, last))
        self.save_pieces(
            f"{name}.xml", itertools.chain([_START, _as_text(meta)], body, ["</annotations>\n"])
        )


class ImagesWriter(_MaskWriter):
    """CVAT finds a frame by its name or else by its number, so this serves a video's task too."""

    def draw(self, sequence: str, frame: str, size: Size, segments: list[Segment]) -> None:
        still = self.is_still(sequence, frame)
        file = _STILLS if still else sequence
        number = self.ends.get(file, 0) if still else self.number(sequence, frame)
        self.ends[file] = number + 1
        image = Element("image", id=str(number), name=self.image_name(sequence, frame))
        image.attrib.update(width=str(size[1]), height=str(size[0]))
        for segment in segments:
            mask, owner = self.mask(segment, lasting=not still)
            mask.attrib.update(owner)
            image.append(mask)
        self.spool.add(file, _as_text(image))

    def finish(self) -> None:
        for name in self.ends:
            self.save_file(name, self.meta(name, "annotation"))


class VideoWriter(_MaskWriter):
    """CVAT keeps only the first mask of a track, so each mask is a track, as in its own exports."""

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self._open: dict[str, list[Element]] = {}  # The last frame's tracks, by sequence.
        self._track_numbers = itertools.count()

    def draw(self, sequence: str, frame: str, size: Size, segments: list[Segment]) -> None:
        """A track ends with its shape again, marked as outside, on the frame after it."""
        self.check_one_size(sequence, size)
        for track in self._open.get(sequence, ()):
            SubElement(track, "mask", track[0].attrib, frame=str(self.ends[sequence]), outside="1")
            self.spool.add(sequence, _as_text(track))
        number = self.number(sequence, frame)
        self._open[sequence], self.ends[sequence] = [], number + 1
        for segment in segments:
            mask, owner = self.mask(segment, lasting=True)
            mask.attrib.update(frame=str(number), outside="0", keyframe="1")
            self._open[sequence].append(
                track := Element("track", owner, id=str(next(self._track_numbers)))
            )
            track.append(mask)

    def finish(self) -> None:
        for name, (height, width) in self.sizes.items():
            meta = self.meta(name, "interpolation")
            _add(meta[0], "original_size", width=width, height=height)
            self.save_file(name, meta, self._open[name])
