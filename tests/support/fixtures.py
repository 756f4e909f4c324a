"""Downloads laid out and named as the real ones are, with generated content."""

import io
import json

import numpy as np
from PIL import Image

from tests.support.helpers import png, rgb_pixels, step_pixels, write_zip
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.datasets.synthetic.render import render
from vps_jax.datasets.synthetic.street import LABELS, Street

_TRAIN_IDS = np.array([CITYSCAPES.names.index(name) for name in LABELS.names])


def street_frame(seed, time, size=(32, 64)):
    """An image, its Cityscapes train ids, and its object numbers, which count from 0."""
    street = Street((9, seed))
    image, panoptic, _ = render(street.shapes, street.camera, time, size, street.light)
    return image, _TRAIN_IDS[panoptic.semantic], np.maximum(panoptic.instance - 1, 0)


def jpeg(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def _gt_fine(classes, numbers):
    """The colour picture and the instanceIds map."""
    label_ids = np.array(CITYSCAPES.label_ids)[classes]
    values = np.where(classes >= 11, label_ids * 1000 + numbers, label_ids)
    colors = np.array([(*color, 255) for color in CITYSCAPES.colors], np.uint8)[classes]
    return png(colors), png(values.astype(np.uint16))


def cityscapes_files(clips=(2, 1, 1), stills=4, size=(32, 64), grain=0):
    """The members of the labels zip, gtFine and the sequence archive. Clips overlap in frames."""
    labels, fine, frames = {}, {}, {}

    def add(split, city, drive, number, seed, time):
        name = f"{city}_{drive:06}_{number:06}"
        image, *label = street_frame(seed, time, size)
        if grain:
            image = image ^ np.random.default_rng(time).integers(
                grain, size=image.shape, dtype="u1"
            )
        frames[f"leftImg8bit_sequence/{split}/{city}/{name}_leftImg8bit.png"] = png(image)
        return name, _gt_fine(*label)

    def add_fine(split, city, name, maps):
        for kind, content in zip(("color", "instanceIds"), maps):
            fine[f"gtFine/{split}/{city}/{name}_gtFine_{kind}.png"] = content

    for drive in range(stills):
        add_fine("train", "aachen", *add("train", "aachen", drive, 19, 100 + drive, 0))
    clip = 0
    for split, count in zip(("train", "val", "test"), clips):
        images = []
        for _ in range(count):
            drive, start = clip // 2, clip % 2 * 15
            clip += 1
            for position in range(30):
                name, maps = add(
                    "val", "frankfurt", drive, start + position, drive, start + position
                )
                if position % 5 != 4:
                    continue
                frame_id = f"{clip:04}_{6 * (clip - 1) + position // 5 + 1:04}_{name}"
                kind = "leftImg8bit" if position == 19 else "newImg8bit"
                images.append({"id": frame_id, "file_name": f"{frame_id}_{kind}.png"})
                if position == 19:
                    add_fine("val", "frankfurt", name, maps)
                elif split != "test":
                    labels[f"{split}/cls/{frame_id}_final_mask.png"] = maps[0]
                    labels[f"{split}/inst/{frame_id}_final_mask.png"] = maps[1]
        labels[f"panoptic_im_{split}_city_vps.json"] = json.dumps({"images": images})
    return labels, fine, frames


def cityscapes_zips(folder, **options):
    names = (
        "cityscapes-vps-dataset-1.0",
        "gtFine_trainvaltest",
        "leftImg8bit_sequence_trainvaltest",
    )
    folder.mkdir(parents=True, exist_ok=True)
    archives = zip(names, cityscapes_files(**options))
    return [write_zip(folder / f"{name}.zip", members) for name, members in archives]


def step_files(lengths=(("train", "0000", 4), ("train", "0001", 1), ("val", "0002", 3))):
    files = {}
    for split, sequence, length in lengths:
        for time in range(length):
            image, classes, numbers = street_frame(int(sequence), time)
            files[f"images/{split}/{sequence}/{time:06}.png"] = png(image)
            label = step_pixels(classes, (numbers + 1) * (classes >= 11))
            files[f"panoptic_maps/{split}/{sequence}/{time:06}.png"] = png(label)
    return files


def dvps_files():
    files = {}
    for time in range(6):
        image, classes, numbers = street_frame(0, 5 * time)
        values = classes * 1000 + numbers
        values[0, 0] = 32000
        stem = f"video_sequence/val/000000_{time:06}_frankfurt_000000_{5 * time:06}"
        files[f"{stem}_leftImg8bit.png"] = png(image)
        files[f"{stem}_gtFine_instanceTrainIds.png"] = png(values.astype(np.uint16))
    return files


def vipseg_files():
    categories = [{"id": i, "name": f"c{i}", "isthing": int(i >= 11)} for i in range(124)]
    files = {"panoVIPSeg_categories.json": json.dumps(categories), "val.txt": "7_abc\r\n"}
    for time in range(3):
        image, classes, numbers = street_frame(0, time, (36, 64))
        values = np.where(classes >= 11, (classes + 1) * 100 + numbers, classes + 1)
        files[f"imgs/7_abc/{1 + 3 * time:08}.jpg"] = jpeg(image)
        files[f"panomasks/7_abc/{1 + 3 * time:08}.png"] = png(values.astype(np.uint16))
    return files


def coco_files():
    categories = [{"id": 2 * i + 1, "name": f"c{i}", "isthing": int(i >= 11)} for i in range(133)]
    files, images, annotations, maps = {}, [], [], {}
    for number in (139, 285):
        image, classes, numbers = street_frame(number, 0)
        ids = classes * 70000 + numbers + 1
        segments = [
            {"id": int(i), "category_id": int(2 * (i // 70000) + 1), "iscrowd": int(i == ids.max())}
            for i in np.unique(ids)
        ]
        files[f"val2017/{number:012}.jpg"] = jpeg(image)
        maps[f"panoptic_val2017/{number:012}.png"] = png(rgb_pixels(ids))
        images.append({"id": number, "file_name": f"{number:012}.jpg"})
        annotations.append({"file_name": f"{number:012}.png", "segments_info": segments})
    content = {"images": images, "annotations": annotations, "categories": categories}
    files["annotations/panoptic_val2017.json"] = json.dumps(content)
    files["annotations/panoptic_val2017.zip"] = write_zip(io.BytesIO(), maps).getvalue()
    return files


def custom_files():
    classes = [
        {"name": name, "isthing": index >= 11} for index, name in enumerate(CITYSCAPES.names)
    ]
    classes[13]["name"] = "=café"
    return {**step_files(), "classes.json": json.dumps(classes)}


def all_cityscapes_files():
    return {name: content for part in cityscapes_files() for name, content in part.items()}


# For each data set, files that hold a labelled val split.
FILES = {
    "cityscapes": all_cityscapes_files,
    "cityscapes_vps": all_cityscapes_files,
    "cityscapes_dvps": dvps_files,
    "kitti_step": step_files,
    "vipseg": vipseg_files,
    "coco_panoptic": coco_files,
    "custom": custom_files,
}
