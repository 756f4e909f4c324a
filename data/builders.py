"""Importing this file registers each data set with TFDS, as `vps_jax_NAME`.

`python -m vps_jax.main prepare` builds them; docs/data.md shows how TFDS then reads one.
"""

from vps_jax.datasets import DATASETS
from vps_jax.datasets.builder import builder_class

BUILDERS = {name: builder_class(name) for name in DATASETS}
