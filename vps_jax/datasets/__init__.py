"""Data sets by name."""

from vps_jax.datasets import step, synthetic
from vps_jax.datasets.base import Dataset
from vps_jax.errors import choose

DATASETS = {
    dataset.name: dataset
    for dataset in (
        step.KITTI_STEP,
        step.MOTCHALLENGE_STEP,
        synthetic.SYNTHETIC,
    )
}


def get_dataset(name: str) -> Dataset:
    return choose("data set", name, DATASETS)
