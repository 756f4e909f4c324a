"""What TFDS tells its users about one of our data sets."""

from collections.abc import Mapping
from typing import Any

import tensorflow_datasets as tfds

from vps_jax.datasets.base import Dataset


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would look in its public bucket for a data set that isn't prepared yet."""


def describe(
    dataset: Dataset,
    builder: tfds.core.DatasetBuilder,
    features: tfds.features.FeaturesDict,
    metadata: Mapping[str, Any],
) -> tfds.core.DatasetInfo:
    info = _LocalInfo(
        # An info that held the builder itself could be pickled only where the builder can.
        builder=tfds.core.DatasetIdentity.from_builder(builder),
        description=dataset.description or f"{dataset.name}: frames with panoptic labels.",
        citation=dataset.citation,
        homepage=dataset.homepage,
        features=features,
        metadata=tfds.core.MetadataDict(metadata),
        disable_shuffling=True,
    )
    info.set_file_format(tfds.core.FileFormat.ARRAY_RECORD)
    return info
