"""Importing this file registers every data set with TFDS; see docs/data.md.

The builders live in the package, so that an installed vps_jax has them too.
"""

from vps_jax.pipeline.builders import BUILDERS

__all__ = ["BUILDERS"]
