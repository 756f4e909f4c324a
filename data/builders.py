"""Importing this file registers each data set with TFDS, as `vps_jax_NAME`.

`python -m vps_jax.main prepare` builds them; docs/data.md shows how TFDS then reads one.
"""

from vps_jax.datasets import DATASETS
from vps_jax.pipeline.builder import builder_class
from vps_jax.pipeline.prepared import FORMAT_VERSION, tfds_name

BUILDERS = [builder_class(tfds_name(dataset), FORMAT_VERSION) for dataset in DATASETS.values()]
