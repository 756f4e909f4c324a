"""Writes CVAT's XML, with masks: a file for each sequence, and one for all stills."""

import itertools
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from vps_jax.formats.base import Destination
from vps_jax.formats.categories import IGNORE
from vps_jax.formats.pairing import is_still
from vps_jax.formats.regions import Segment
from vps_jax.formats.shape_writer import ShapeWriter
from vps_jax.structures import VOID, Size, find_runs

_STILLS = "annotations"


def _add(parent: Element, tag: str, **children: object) -> Element:
    element = SubElement(parent, tag)
    for name, value in children.items():
        SubElement(element, name).text = str(value)
    return element


def _as_text(element: Element) -> str:
    indent(element, level=1)
    return f"  {tostring(element, 'unicode')}\n"


class CvatWriter(ShapeWriter):
    """Frames that count from 000000 are written as a video. Others keep their names, as images.

    CVAT keeps only the first mask of a track, so each mask is a track, as in its own exports. An
    object's id is its masks' group, which CVAT keeps, and their attribute `track_id`.
    """

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self._as_images = {
            sequence
            for sequence, names in self.planned.items()
            if names != [f"{number:06}" for number in range(len(names))]
        }
        self._files: dict[str, bool] = {}  # By name, whether it is a video.
        self._open_tracks: dict[str, list[Element]] = {}  # The last frame's, by sequence.
        self._track_numbers = itertools.count()
        self._stills = 0

    def _mask(self, segment: Segment, lasting: bool) -> tuple[Element, dict[str, str]]:
        """The element, and the attributes of what owns it."""
        pixels = segment.crop().ravel()
        counts = [0] * int(pixels[0]) + find_runs(pixels)[1].tolist()
        box = dict(zip(("left", "top", "width", "height"), map(str, segment.box())))
        mask = Element("mask", box, occluded="0", rle=", ".join(map(str, counts)), z_order="0")
        owner = {
            "label": IGNORE if segment.label == VOID else self.labels.names[segment.label],
            "source": "auto",
        }
        if self.is_thing(segment) and not segment.track_id:
            SubElement(mask, "attribute", name="iscrowd").text = "true"
        elif self.is_thing(segment) and lasting:
            SubElement(mask, "attribute", name="track_id").text = owner["group_id"] = str(
                segment.track_id
            )
        return mask, owner

    def draw(self, sequence: str, frame: str, size: Size, segments: list[Segment]) -> None:
        still = is_still(sequence, frame)
        masks = [self._mask(segment, lasting=not still) for segment in segments]
        file, is_video = (
            _STILLS if still else sequence,
            not still and sequence not in self._as_images,
        )
        self._files[file] = is_video
        if is_video:
            self.check_one_size(sequence, size)
            self._draw_tracks(sequence, masks)
            return
        number = self._stills if still else self.number(sequence, frame)
        self._stills += still
        image = Element("image", id=str(number), name=self.image_name(sequence, frame))
        image.attrib.update(width=str(size[1]), height=str(size[0]))
        for mask, owner in masks:
            mask.attrib.update(owner)
            image.append(mask)
        self.spool.add(file, _as_text(image))

    def _draw_tracks(self, sequence: str, masks: list[tuple[Element, dict[str, str]]]) -> None:
        """A track ends with its shape again, marked as outside, on the frame after it."""
        number = str(self.lengths[sequence])
        for track in self._open_tracks.pop(sequence, ()):
            SubElement(track, "mask", track[0].attrib, frame=number, outside="1")
            self.spool.add(sequence, _as_text(track))
        for mask, owner in masks:
            mask.attrib.update(frame=number, outside="0", keyframe="1")
            track = Element("track", owner, id=str(next(self._track_numbers)))
            track.append(mask)
            self._open_tracks.setdefault(sequence, []).append(track)

    def _meta(self, name: str, is_video: bool) -> Element:
        meta, length = Element("meta"), self.lengths[name] or self._stills
        mode = "interpolation" if is_video else "annotation"
        task = _add(
            meta, "task", name=name, size=length, mode=mode, start_frame=0, stop_frame=length - 1
        )
        labels = SubElement(task, "labels")
        classes = zip(self.labels.names, self.labels.is_thing, self.labels.colors)
        for label_name, is_thing, color in (*classes, (IGNORE, False, (0, 0, 0))):
            label = _add(
                labels,
                "label",
                name=label_name,
                color=f"#{bytes(color).hex()}",
                type="any",
                isthing=int(is_thing),
            )
            attributes = SubElement(label, "attributes")
            for attribute, kind, default in (
                ("track_id", "text", ""),
                ("iscrowd", "checkbox", "false"),
            ) * is_thing:
                _add(
                    attributes,
                    "attribute",
                    name=attribute,
                    mutable=False,
                    input_type=kind,
                    default_value=default,
                    values=default,
                )
        if is_video:
            _add(task, "original_size", width=self.sizes[name][1], height=self.sizes[name][0])
        return meta

    def finish(self) -> None:
        for name, is_video in self._files.items():
            start = (
                '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n  <version>1.1</version>\n'
            )
            last = map(_as_text, self._open_tracks.pop(name, ()))
            head = start, _as_text(self._meta(name, is_video))
            self.save_pieces(
                f"{name}.xml",
                itertools.chain(head, self.spool.read(name), last, ["</annotations>\n"]),
            )
