"""Data sets by name."""

from vps_jax.datasets import (
    cityscapes,
    cityscapes_dvps,
    cityscapes_vps,
    coco,
    custom,
    kitti_mots,
    step,
    synthetic,
    vipseg,
    waymo,
)
from vps_jax.datasets.base import Dataset
from vps_jax.errors import choose
from vps_jax.registry import Registry, instance_of

_BUILT_IN = {
    dataset.name: dataset
    for dataset in (
        cityscapes.CITYSCAPES,
        cityscapes_vps.CITYSCAPES_VPS,
        cityscapes_dvps.CITYSCAPES_DVPS,
        step.KITTI_STEP,
        step.MOTCHALLENGE_STEP,
        kitti_mots.KITTI_MOTS,
        vipseg.VIPSEG,
        coco.COCO_PANOPTIC,
        waymo.WAYMO,
        custom.CUSTOM,
        synthetic.SYNTHETIC,
    )
}
DATASETS = Registry("datasets", _BUILT_IN, instance_of(Dataset))


def get_dataset(name: str) -> Dataset:
    return choose("data set", name, DATASETS)
