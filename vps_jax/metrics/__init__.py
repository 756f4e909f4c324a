"""PQ, VPQ, STQ and mIoU. Each metric has `update`, `merge` and `result`."""

from vps_jax.metrics.scorer import Protocol, Scorer
from vps_jax.metrics.stq import STQ
from vps_jax.metrics.vpq import VPQ

__all__ = ["STQ", "VPQ", "Protocol", "Scorer"]
