"""All of a benchmark's metrics from one count of each frame."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Self

from vps_jax.errors import UserError
from vps_jax.metrics.base import Metric, Overlaps, Totals
from vps_jax.metrics.hota import HOTA
from vps_jax.metrics.mistakes import Mistakes
from vps_jax.metrics.mots import MOTS
from vps_jax.metrics.stq import STQ, MeanIoU
from vps_jax.metrics.vpq import VPQ
from vps_jax.structures import LabelSpace


class ScoringProtocol(NamedTuple):
    """How a benchmark scores."""

    name: str
    windows: tuple[int, ...] = (1, 2, 3, 4)  # VPQ's, in labelled frames. Empty for stills.
    # Whether models trained on it fill void, as predicted void costs STQ a whole class.
    fill_void: bool = False
    tracks: bool = False  # Whether to report HOTA and the MOTS scores.
    panoptic: bool = True  # Whether to report the others: PQ, VPQ, STQ, mIoU and the mistakes.


class Scorer(Metric):
    def __init__(
        self, labels: LabelSpace, protocol: ScoringProtocol, ids_span_classes: bool = False
    ) -> None:
        super().__init__(labels)
        self.protocol = protocol
        self.frames = 0
        self._across_cameras = False
        self._metrics: list[Metric] = []
        if protocol.panoptic:
            self._metrics.append(VPQ(labels, protocol.windows or (1,), ids_span_classes))
            self._metrics += (
                [STQ(labels), Mistakes(labels)] if protocol.windows else [MeanIoU(labels)]
            )
        if protocol.tracks:
            self._metrics += [HOTA(labels), MOTS(labels)]
        if not self._metrics:
            raise UserError(
                f"protocol {protocol.name!r} has no scores: set `panoptic` or `tracks`."
            )

    def _add(self, overlaps: Overlaps, sequence: Hashable, scene: str) -> None:
        self.frames += 1
        self._across_cameras |= bool(scene)
        for metric in self._metrics:
            metric._add(overlaps, sequence, scene)

    def _merge(self, other: Self) -> None:
        if [*map(type, self._metrics)] != [*map(type, other._metrics)]:
            raise UserError("can't merge scorers with different metrics.")
        for ours, theirs in zip(self._metrics, other._metrics):
            ours.merge(theirs)
        self.frames += other.frames
        self._across_cameras |= other._across_cameras

    def _joined(self, parts: Iterable[dict[str, Any]]) -> dict[str, Any]:
        """The scores that apply, under this benchmark's names."""
        names = {"stq": "wstq", "aq": "waq"} if self._across_cameras else {}
        return {
            names.get(key, key): value
            for part in parts
            for key, value in part.items()
            if self.protocol.windows or "vpq" not in key
        }

    def totals(self) -> Totals:
        return {key: x for metric in self._metrics for key, x in metric.totals().items()}

    def summary(self, totals: Totals) -> dict[str, Any]:
        return self._joined(metric.summary(totals) for metric in self._metrics)

    def _per_class(self, totals: Totals) -> dict[str, dict[str, Any]]:
        parts = [metric._per_class(totals) for metric in self._metrics]
        return {name: self._joined(part[name] for part in parts) for name in self.labels.names}

    def result(self) -> dict[str, Any]:
        return {"protocol": self.protocol.name, "frames": self.frames} | super().result()
