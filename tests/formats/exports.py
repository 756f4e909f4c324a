"""Small exports in each format, written here by hand as their tools lay them out."""

import json

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from tests.support.fixtures import jpeg
from tests.support.helpers import png, write_tree
from vps_jax import VOID
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source

HEIGHT, WIDTH = SIZE = 32, 48
VOC_COLORS = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]


def block(left, top=8, width=10, height=12):
    mask = np.zeros(SIZE, np.uint8)
    mask[top : top + height, left : left + width] = 1
    return mask


def corners(left, top=8, width=10, height=12):
    right, bottom = left + width, top + height
    return [left, top, right, top, right, bottom, left, bottom]


def points(left, **others):
    return ";".join(f"{x:.2f},{y:.2f}" for x, y in np.reshape(corners(left, **others), (-1, 2)))


def rle(mask):
    code = coco_mask.encode(np.asfortranarray(mask))
    return {"size": code["size"], "counts": code["counts"].decode()}


def picture(time=0):
    return np.stack([block(4 + 2 * time) * 255, block(30) * 255, 0 * block(0) + 60], -1)


def paletted(indices, colors=VOC_COLORS):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(colors + [0] * (765 - len(colors)) + [224, 224, 192])
    return png(image)


def frames(pattern, count=3):
    return {pattern.format(time): jpeg(picture(time)) for time in range(count)}


# In every export below, a car moves two pixels a frame from column 4. A café stays at column 30.
def coco_content(tracked=True):
    annotations = []
    for time in range(3):
        for number, mask in (7, [corners(4 + 2 * time)]), (0, rle(block(30))):
            fields = {
                "image_id": 10 + time,
                "category_id": 3 if number else 9,
                "segmentation": mask,
            }
            annotations.append(fields | ({"attributes": {"track_id": number}} if tracked else {}))
    images = [
        {"id": 10 + time, "file_name": f"clip/{time}.jpg", "height": HEIGHT, "width": WIDTH}
        for time in range(3)
    ]
    categories = [{"id": 3, "name": "car"}, {"id": 9, "name": "café"}]
    return {"images": images, "annotations": annotations, "categories": categories}


def coco():
    text = json.dumps(coco_content(), indent=1, ensure_ascii=False)
    return {"annotations/instances_default.json": text} | frames("images/default/clip/{}.jpg")


def ytvis():
    video = {
        "id": 4,
        "height": HEIGHT,
        "width": WIDTH,
        "file_names": [f"clip/{t}.jpg" for t in range(3)],
    }
    objects = [
        {
            "id": 7,
            "video_id": 4,
            "category_id": 3,
            "segmentations": [rle(block(4 + 2 * t)) for t in range(3)],
        },
        {"id": 8, "video_id": 4, "category_id": 9, "segmentations": [[corners(30)]] * 3},
    ]
    content = {
        "videos": [video],
        "annotations": objects,
        "categories": coco_content()["categories"],
    }
    text = json.dumps(content, indent=1, ensure_ascii=False)
    return {"train/instances.json": text} | frames("train/JPEGImages/clip/{}.jpg")


def scalabel():
    def frame(time):
        outline = {"vertices": np.reshape(corners(4 + 2 * time), (-1, 2)).tolist(), "types": "LLLL"}
        labels = [
            {"id": "a", "category": "car", "poly2d": [outline], "rle": None},
            {"id": "b", "category": "café", "rle": rle(block(30))},
        ]
        return {"name": f"{time}.jpg", "videoName": "clip", "frameIndex": time, "labels": labels}

    text = json.dumps([frame(time) for time in (2, 0, 1)], indent=1, ensure_ascii=False)
    return {"labels/clip.json": text} | frames("images/clip/{}.jpg")


def cvat_xml(body, size=3, task=""):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("car", "café"))
    return f"""<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <version>1.1</version>
  <meta><task><name>clip</name><size>{size}</size>{task}<labels>{labels}</labels>
    <original_size><width>{WIDTH}</width><height>{HEIGHT}</height></original_size></task></meta>
{body}
</annotations>
"""


_CAFE = 'rle="0, 120" left="30" top="8" width="10" height="12"'


def cvat_video():
    """Only the key frames are listed."""
    body = f"""<track id="0" label="car">
    <polygon frame="0" outside="0" keyframe="1" points="{points(4)}"/>
    <polygon frame="2" outside="0" keyframe="1" points="{points(8)}"/>
  </track>
  <track id="1" label="café"><mask frame="0" outside="0" keyframe="1" {_CAFE}/></track>"""
    return {"annotations.xml": cvat_xml(body)} | frames("images/frame_{:06}.jpg")


def cvat_images():
    body = "\n".join(
        f"""<image id="{time}" name="{time}.jpg" width="{WIDTH}" height="{HEIGHT}">
    <polygon label="car" points="{points(4 + 2 * time)}"/><mask label="café" {_CAFE}/></image>"""
        for time in range(3)
    )
    return {"annotations.xml": cvat_xml(body)} | frames("images/{}.jpg")


def mots_text():
    lines = [
        f"{time} {number} {number // 1000} {HEIGHT} {WIDTH} {rle(mask)['counts']}\n"
        for time in range(3)
        for number, mask in ((1000, block(4 + 2 * time)), (2000, block(30)))
    ]
    files = {"instances_txt/clip.txt": "".join(lines), "labels.txt": "car\ncafé\n"}
    return files | frames("image_02/clip/{:06}.jpg")


def mots_png():
    maps = (
        np.uint16(1000) * block(4 + 2 * time) + np.uint16(2001) * block(30) for time in range(3)
    )
    files = {f"instances/clip/{time}.png": png(x) for time, x in enumerate(maps)}
    return files | {"instances/labels.txt": "car\ncafé\n"} | frames("images/clip/{}.jpg")


def _indices(time):
    return block(4 + 2 * time) + 2 * block(30)


def voc():
    """As CVAT's "Segmentation mask": in colours, without a palette."""
    colors = np.uint8([[0, 0, 0], [250, 50, 83], [61, 245, 61]])
    legend = (
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncar:250,50,83::\ncafé:61,245,61::\n"
    )
    files = {"labelmap.txt": legend, "ImageSets/Segmentation/default.txt": "0\n1\n2\n"}
    for time in range(3):
        files[f"SegmentationClass/{time}.png"] = png(colors[_indices(time)])
        files[f"SegmentationObject/{time}.png"] = png(
            np.uint8(VOC_COLORS).reshape(-1, 3)[_indices(time)]
        )
    return files | frames("JPEGImages/{}.jpg")


def youtube_vos():
    objects = {"1": {"category": "car"}, "2": {"category": "café"}}
    files = {f"Annotations/clip/{time}.png": paletted(_indices(time)) for time in range(3)}
    meta = json.dumps({"videos": {"clip": {"objects": objects}}}, ensure_ascii=False)
    return files | {"meta.json": meta} | frames("JPEGImages/clip/{}.jpg")


def color_masks():
    colors = np.uint8([[9, 9, 9], [0, 0, 142], [200, 10, 10]])
    files = {f"train_labels/{time}_L.png": png(colors[_indices(time)]) for time in range(3)}
    legend = "name,r,g,b\ncar,0,0,142\nVoid,0,0,0\ncafé,200, 10,10\nbackground,9,9,9\n"
    return files | {"class_dict.csv": legend} | frames("train/{}.jpg")


def value_masks():
    files = {f"train/{time}_mask.png": png(_indices(time)) for time in range(3)}
    legend = "Pixel Value, Class\n0, background\n1, car\n2, café\n"
    return files | {"train/_classes.csv": legend} | frames("train/{}.jpg")


VIDEOS = [coco, ytvis, scalabel, cvat_video, mots_text, mots_png, youtube_vos]
STILLS = [cvat_images, voc, color_masks, value_masks]


def opened(root, files=None, split="train"):
    """As `custom` reads it."""
    return get_dataset("custom").open(Source(str(write_tree(root, files or {}))), split)


def names_of(label, labels):
    """Each pixel's class by name."""
    return np.array([*labels.names, "void"])[np.where(label.semantic == VOID, -1, label.semantic)]
