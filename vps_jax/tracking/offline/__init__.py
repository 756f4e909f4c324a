"""Offline tracking: a second look at a tracker's results, with the whole video known.

`Survey` keeps a summary of each track as the frames go by. `settle` then decides which tracks are
one object, and its answer rewrites the frames' tables.
"""

from vps_jax.tracking.offline.settling import Settled, settle
from vps_jax.tracking.offline.survey import Survey

__all__ = ["Settled", "Survey", "settle"]
