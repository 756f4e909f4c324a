"""Label and result formats by name: how each is recognised, read and written.

`base` has the interface, and `reading.read_masks` opens a folder in any format. A format's module
also decodes the ground truth of the benchmarks that use it.
"""

from vps_jax.errors import choose
from vps_jax.formats import (
    cityscapes,
    coco,
    coco_instances,
    cvat,
    deeplab2,
    dvps,
    indexed,
    mot,
    mots,
    scalabel,
    step,
    vipseg,
    vpsnet,
    waymo,
    ytvis,
)
from vps_jax.formats.base import Destination, Format, Masks, MaskSource, Writer
from vps_jax.formats.frame_files import file_per_frame
from vps_jax.registry import Registry, instance_of

__all__ = [
    "FORMATS",
    "Destination",
    "Format",
    "MaskSource",
    "Masks",
    "Writer",
    "file_per_frame",
    "get_format",
]

# Files of an unnamed format go to the first format that recognises them, so the order matters.
_BUILT_IN = {
    "waymo": waymo.WAYMO,
    "vipseg": vipseg.VIPSEG,
    "coco": coco.COCO,
    "cityscapes": cityscapes.CITYSCAPES,
    "coco_instances": coco_instances.COCO_INSTANCES,
    "ytvis": ytvis.YTVIS,
    "scalabel": scalabel.SCALABEL,
    "vpsnet": vpsnet.VPSNET,
    "cvat": cvat.CVAT,
    "cvat_video": cvat.CVAT_VIDEO,
    "mots_txt": mots.MOTS_TXT,
    "mots_png": mots.MOTS_PNG,
    "mot": mot.MOT,
    "two_channel_numpy_array": deeplab2.TWO_CHANNEL_NUMPY_ARRAY,
    "two_channel_png": deeplab2.TWO_CHANNEL_PNG,
    "three_channel_png": step.STEP,
    "dvps": dvps.DVPS,
    "indexed": indexed.INDEXED,
    "step": step.STEP,
}
FORMATS = Registry("formats", _BUILT_IN, instance_of(Format))


def get_format(name: str) -> Format:
    return choose("format", name, FORMATS)
