"""PQ, VPQ, STQ, mIoU, HOTA and the MOTS scores. Each metric has `update`, `merge` and `result`."""

from vps_jax.metrics.hota import HOTA
from vps_jax.metrics.mots import MOTS
from vps_jax.metrics.scorer import Scorer, ScoringProtocol
from vps_jax.metrics.stq import STQ
from vps_jax.metrics.vpq import VPQ

__all__ = ["HOTA", "MOTS", "STQ", "VPQ", "Scorer", "ScoringProtocol"]
