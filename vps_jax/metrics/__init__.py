"""PQ, VPQ, STQ and mIoU. Each metric has `update`, `merge` and `result`."""

from vps_jax.metrics.scorer import Scorer, ScoringProtocol
from vps_jax.metrics.stq import STQ
from vps_jax.metrics.vpq import VPQ

__all__ = ["STQ", "VPQ", "Scorer", "ScoringProtocol"]
