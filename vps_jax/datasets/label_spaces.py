"""The class lists that data sets don't ship as files."""

from collections.abc import Collection, Sequence

from vps_jax.structures import LabelSpace

# Name: the label id of Cityscapes' own files, and the colour. In the order of the train ids.
_CITYSCAPES = {
    "road": (7, (128, 64, 128)),
    "sidewalk": (8, (244, 35, 232)),
    "building": (11, (70, 70, 70)),
    "wall": (12, (102, 102, 156)),
    "fence": (13, (190, 153, 153)),
    "pole": (17, (153, 153, 153)),
    "traffic light": (19, (250, 170, 30)),
    "traffic sign": (20, (220, 220, 0)),
    "vegetation": (21, (107, 142, 35)),
    "terrain": (22, (152, 251, 152)),
    "sky": (23, (70, 130, 180)),
    "person": (24, (220, 20, 60)),
    "rider": (25, (255, 0, 0)),
    "car": (26, (0, 0, 142)),
    "truck": (27, (0, 0, 70)),
    "bus": (28, (0, 60, 100)),
    "train": (31, (0, 80, 100)),
    "motorcycle": (32, (0, 0, 230)),
    "bicycle": (33, (119, 11, 32)),
}
_NAMES = tuple(_CITYSCAPES)


def street_classes(
    names: Sequence[str], things: Collection[str], label_ids: tuple[int, ...] = ()
) -> LabelSpace:
    """Some of Cityscapes' classes, in its colours."""
    colors = tuple(_CITYSCAPES[name][1] for name in names)
    return LabelSpace(tuple(names), tuple(name in things for name in names), colors, label_ids)


CITYSCAPES = street_classes(_NAMES, _NAMES[11:], tuple(row[0] for row in _CITYSCAPES.values()))
KITTI_STEP = street_classes(_NAMES, ("person", "car"))
MOTCHALLENGE_STEP = street_classes(
    ("sidewalk", "building", "vegetation", "sky", "person", "rider", "bicycle"), ("person",)
)
