"""Parses CVAT's XML: `image` elements with their shapes, or `track` elements with theirs."""

import collections
import functools
import itertools
import posixpath
import re
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from PIL import ImageColor

from vps_jax.errors import UserError
from vps_jax.formats.base import MaskSource, Origin
from vps_jax.formats.categories import IGNORE, ListedClass, is_amorphous
from vps_jax.formats.cvat import geometry
from vps_jax.formats.regions import Region, frame_size
from vps_jax.formats.shapes import (
    Document,
    Shape,
    Sheet,
    box_shape,
    folder_and_frame,
    inner_path,
    number_name,
)
from vps_jax.formats.splits import split_of_name
from vps_jax.io.files import File
from vps_jax.io.json_files import flag, reading_fields, whole_number
from vps_jax.io.text import decode_text, parse_xml
from vps_jax.structures import Size

MAX_SHAPES = 2_000_000  # That a file's key frames may stand for.


class Task(NamedTuple):
    """One video of an export."""

    name: str
    size: Size | None
    frames: range  # In the video's own numbers.
    offset: int  # What a project's export adds to them.


def find_files(source: MaskSource) -> list[File]:
    files = source.find_listings(r"\.xml")
    return [
        file
        for file in files
        if re.search(r"<annotations[\s>]", decode_text(file.read()[: 1 << 16]))
    ]


def _text(element: Element | None, path: str) -> str:
    return "" if element is None else (element.findtext(path) or "").strip()


def _attributes(element: Element) -> dict[str, str]:
    return {
        x.get("name", "").lower(): (x.text or "").strip() for x in element.iterfind("attribute")
    }


def _classes(root: Element) -> list[ListedClass]:
    classes = []
    for label in root.iterfind("meta//labels/label"):
        name, color, is_thing = (_text(label, field) for field in ("name", "color", "isthing"))
        if _text(label, "type") in ("", "any", "rectangle", *geometry.AREAS):
            rgb = ImageColor.getrgb(color)[:3] if re.fullmatch("#[0-9a-fA-F]{6}", color) else None
            thing = flag(is_thing, "isthing") if is_thing else not is_amorphous(name)
            classes.append(ListedClass(name, thing, rgb))
    return classes


def _shape(element: Element, owner: Element, region: Callable[[Size], Region]) -> Shape:
    """`owner` is the element that has the label: its track, or itself."""
    if element.tag == "box":
        return box_shape(0, 0, 0, 0)._replace(region=region)
    attributes = _attributes(owner) | _attributes(element)

    def is_set(*names: str) -> bool:
        return any(attributes.get(name, "").lower() in ("true", "1") for name in names)

    track_id = attributes.get("track_id", "")
    return Shape(
        IGNORE if is_set("ignore", "ignored") else owner.attrib["label"].strip(),
        region,
        identity=None if track_id in ("", "-1") else track_id,
        crowd=is_set("iscrowd", "is_crowd", "crowd"),
        score=1.0 if owner.get("source") == "auto" else None,
        depth=int(element.get("z_order", 0)),
        group=int(owner.get("group_id", 0)) or None,
    )


def _file_stem(file: File, source: MaskSource) -> str:
    """The name that a file gives its sequence: its own or, for annotations.xml, its folder's."""
    folder, name = posixpath.split(source.tree.inner_path(file)[: -len(".xml")])
    return folder if name == "annotations" else posixpath.join(folder, name)


def _task_name(task: Element | None) -> str:
    """Its video's name, or else its own."""
    name = posixpath.splitext(_text(task, "source"))[0] or _text(task, "name")
    return "/".join(part for part in re.split(r"[/\\]", name) if part.strip(". "))


def _task_elements(root: Element) -> list[Element]:
    return root.findall("meta//task") or root.findall("meta/job") or [Element("task")]


def _start_step_count(task: Element) -> tuple[int, int, int]:
    start, count = (whole_number(_text(task, x) or 0) for x in ("start_frame", "size"))
    step = whole_number(_text(task, "frame_filter").removeprefix("step=") or 1) or 1
    return start, step, count


def _offsets(root: Element) -> dict[str, int]:
    """By task id. A project numbers the frames of a subset's tasks one after another."""
    offsets, offset, last_subset = {}, 0, None
    for task in _task_elements(root):
        subset, (start, step, count) = _text(task, "subset"), _start_step_count(task)
        offsets[_text(task, "id")] = offset = offset if subset == last_subset else 0
        offset, last_subset = offset + start + step * count, subset
    return offsets


def _in_split(subset: str, name: str, source: MaskSource) -> str:
    """A sequence's name, after that of its subset's split if these are labels."""
    split = split_of_name(subset) if source.is_truth else ""
    return f"{split}/{name or split}" if split else name


def _add_images(document: Document, root: Element, source: MaskSource) -> None:
    tasks, offsets = {_text(task, "id"): task for task in _task_elements(root)}, _offsets(root)
    names = {task_id: _task_name(task) for task_id, task in tasks.items()}
    only_task = next(iter(tasks)) if len(tasks) == 1 else None
    for image in root.iterfind("image"):
        path = inner_path(image.attrib["name"], source)
        folder, frame = folder_and_frame(path)
        task_id = image.get("task_id", only_task) or ""
        task = tasks.get(task_id)
        sequence = folder or names.get(task_id) or _file_stem(document.file, source)
        sequence = _in_split(image.get("subset", _text(task, "subset")), sequence, source)
        size = frame_size(image.attrib["height"], image.attrib["width"])
        document.skipped.update(x.tag for x in image if x.tag not in geometry.AREAS)
        areas = (x for x in image if x.tag in geometry.AREAS)
        shapes = [_shape(x, x, functools.partial(geometry.region, x)) for x in areas]
        number, offset = whole_number(image.get("id", 0)), offsets.get(task_id, 0)
        origin = Origin(path, max(0, number - offset), offset=offset)
        document.add(sequence, frame, Sheet(shapes, size, origin))


def _tasks(root: Element, file: File, source: MaskSource) -> dict[str, Task]:
    """By id. Tasks whose videos have one name are told apart by their ids."""
    drawn = (whole_number(x.attrib["frame"]) for x in root.iterfind("track/*[@frame]"))
    last_drawn, offsets, tasks = max(drawn, default=0), _offsets(root), {}
    for element in _task_elements(root):
        start, step, count = _start_step_count(element)
        last = start + step * (count - 1) if count else last_drawn
        number_name(stop := whole_number(_text(element, "stop_frame") or last))
        shape = [*element.findall("original_size"), *root.findall("meta/original_size"), None][0]
        size = None if shape is None else frame_size(_text(shape, "height"), _text(shape, "width"))
        name = _task_name(element) or _task_name(root.find("meta")) or _file_stem(file, source)
        name, task_id = _in_split(_text(element, "subset"), name, source), _text(element, "id")
        tasks[task_id] = Task(name, size, range(start, stop + 1, step), offsets[task_id])
    uses = collections.Counter(task.name for task in tasks.values())
    return {
        task_id: task._replace(name=f"{task.name}_{task_id}") if uses[task.name] > 1 else task
        for task_id, task in tasks.items()
    }


def _visible(track: Element, task: Task) -> Iterator[tuple[int, Element, Callable[[Size], Region]]]:
    """The track's shape in each frame that has one. A last shape stays to the video's end."""
    listed = {
        whole_number(x.attrib["frame"]) - task.offset: x for x in track if x.tag in geometry.AREAS
    }
    step, numbers = task.frames.step, sorted(listed)
    for first, following in itertools.zip_longest(numbers, numbers[1:]):
        element = listed[first]
        if flag(element.get("outside", 0), "outside"):
            continue
        if first not in task.frames:
            raise UserError(f"a shape is on frame {first}, which the task doesn't have.")
        yield first, element, functools.partial(geometry.region, element)
        # CVAT doesn't close a loose shape on the last frame but one, nor list it on the last.
        is_loose = len(numbers) == 1 and first + 2 * step >= task.frames.stop
        for number in (
            ()
            if is_loose
            else range(first + step, min(following or task.frames.stop, task.frames.stop), step)
        ):
            if following is None:
                yield number, element, functools.partial(geometry.region, element)
            else:
                share = (number - first) / (following - first)
                yield (
                    number,
                    element,
                    functools.partial(geometry.region_between, element, listed[following], share),
                )


def _add_tracks(document: Document, root: Element, source: MaskSource) -> None:
    document.format, document.numbered, document.has_videos = "cvat_video", "positions", True
    tasks = _tasks(root, document.file, source)
    if sum(len(task.frames) for task in tasks.values()) > MAX_SHAPES:
        raise UserError(f"its tasks have over {MAX_SHAPES:,} frames. Export them one by one.")
    for task in tasks.values():
        for number in task.frames:
            origin = Origin(position=number, offset=task.offset)
            document.add(task.name, number_name(number), Sheet([], task.size, origin))
    tracks, count = root.findall("track"), 0
    has_own_ids = root.find("track//attribute[@name='track_id']") is not None
    for index, track in enumerate(tracks):
        task = tasks[track.attrib["task_id"]] if len(tasks) > 1 else next(iter(tasks.values()))
        document.skipped.update({x.tag for x in track} - {*geometry.AREAS, "attribute"})
        drawn = [
            (number, _shape(element, track, region))
            for number, element, region in _visible(track, task)
        ]
        for number, shape in drawn:
            identity: Hashable = (index,) if has_own_ids else track.get("id", (index,))
            if shape.group:
                identity = "group", shape.group
            elif len(drawn) == 1:  # So CVAT exports a loose shape, which has no identity.
                identity = None
            shape = shape._replace(identity=shape.identity or identity)
            document.sheets[task.name][number_name(number)].shapes.append(shape)
        if (count := count + len(drawn)) > MAX_SHAPES:
            raise UserError(f"its tracks make over {MAX_SHAPES:,} shapes. Export it in parts.")


def parse(source: MaskSource) -> list[Document]:
    documents = []
    for file in find_files(source):
        root = file.decode(parse_xml)
        with reading_fields(file):
            document = Document(file, _classes(root), lists_unlabelled=True)
            (_add_tracks if root.find("image") is None else _add_images)(document, root, source)
            names = sorted({shape.name for shape in document.shapes()})
            document.classes += [ListedClass(name, not is_amorphous(name)) for name in names]
        documents.append(document)
    return documents
