"""Scores several sets of predictions on one split, with paired bootstrap intervals over clips."""

import collections
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vps_jax.datasets.base import Dataset, Split
from vps_jax.display.tables import TITLES, TRACK_NOTE, Table, percent
from vps_jax.evaluation.score import count_frames
from vps_jax.formats import Masks
from vps_jax.metrics import Scorer

RESAMPLES = 1000
_PANOPTIC = ("vpq", "vpq_things", "vpq_stuff", "pq", "stq", "aq", "wstq", "waq", "miou")
_HEADLINE = (*_PANOPTIC, "hota", "deta", "assa", "smotsa", "idf1")


class Run(NamedTuple):
    predictions: Masks
    scores: dict[str, Any]
    clips: dict[str, dict[str, Any]]  # The scores of each clip alone, without `per_class`.
    resampled: dict[str, np.ndarray]  # [RESAMPLES] for each headline score. NaN is none.


def score_runs(dataset: Dataset, split: Split, runs: Mapping[str, Masks]) -> dict[str, Run]:
    new = {
        name: functools.partial(Scorer, split.labels, dataset.protocol, run.ids_span_classes)
        for name, run in runs.items()
    }
    clips: dict[str, dict[str, Scorer]] = {
        name: collections.defaultdict(new[name]) for name in runs
    }
    for sequence, of_runs in count_frames(dataset, split, runs):
        for scorers, overlaps in zip(clips.values(), of_runs):
            scorers[sequence.scene or sequence.name].add(overlaps, sequence.name, sequence.scene)
    return {name: _summed(runs[name], clips[name], new[name]()) for name in runs}


def _summed(predictions: Masks, clips: Mapping[str, Scorer], empty: Scorer) -> Run:
    """Every run of a split draws the same clips for each resample, so their differences pair."""
    whole = functools.reduce(Scorer.merge, clips.values(), empty)
    scores = {"format": predictions.format_spec, **whole.result()}

    totals = [scorer.totals() for scorer in clips.values()]
    count = len(totals)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    sums = {key: np.tensordot(draws, [clip[key] for clip in totals], 1) for key in totals[0]}
    samples = [whole.summary({key: x[i] for key, x in sums.items()}) for i in range(RESAMPLES)]
    resampled = {k: np.array([x[k] for x in samples], float) for k in _HEADLINE if k in scores}
    return Run(predictions, scores, dict(zip(clips, map(whole.summary, totals))), resampled)


def signed(value: float | None, base: float | None = 0) -> str:
    """`value` less `base`, in points."""
    if value is None or base is None:
        return "n/a"
    return f"{round(100 * (value - base), 1) + 0.0:+.1f}".replace("-", "−")


def paper_table(runs: Mapping[str, Run]) -> Table:
    """As in the papers: all / things / stuff for each window, and then the other scores."""
    first = next(iter(runs.values()))
    windows, groups = list(first.scores.get("vpq_by_window", ())), ("", "_things", "_stuff")
    main = "vpq" if windows else "pq"
    others = [key for key in _PANOPTIC if key in first.scores and not key.startswith(main)]
    table = [["", *(f"window {w}" for w in windows), *(TITLES[key] for key in (main, *others))]]
    for name, run in runs.items():
        triples = [[run.scores[f"vpq{g}_by_window"][w] for g in groups] for w in windows]
        triples.append([run.scores[main + group] for group in groups])
        cells = [" / ".join(map(percent, triple)) for triple in triples]
        table.append([name, *cells, *(percent(run.scores[key]) for key in others)])
    return table


def intervals(run: Run, base: Run) -> dict[str, list[float] | None]:
    """The middle 95% of each score's difference. One clip gives none."""
    bounds: dict[str, list[float] | None] = {}
    for key, samples in run.resampled.items():
        differences = samples - base.resampled[key]
        differences = differences[~np.isnan(differences)]
        known = differences.size and len(run.clips) > 1
        bounds[key] = np.percentile(differences, [2.5, 97.5]).tolist() if known else None
    return bounds


def difference_table(runs: Mapping[str, Run]) -> Table:
    """Each run against the first."""
    (base_name, base), *others = runs.items()
    columns = []
    for _, run in others:
        columns.append(
            [
                signed(run.scores[key], base.scores[key])
                + (f" ({signed(bounds[0])} to {signed(bounds[1])})" if bounds else "")
                for key, bounds in intervals(run, base).items()
            ]
        )
    rows = [[TITLES[key], *cells] for key, *cells in zip(base.resampled, *columns)]
    return [["", *(f"{name} − {base_name}" for name, _ in others)], *rows]


def describe_method(runs: Mapping[str, Run]) -> str:
    first = next(iter(runs.values()))
    spread = (
        f"Intervals hold 95% of {RESAMPLES} paired resamples of the {len(first.clips)} clips."
        if len(first.clips) > 1
        else "One clip gives no interval."
    )
    groups = " as all / things / stuff," if "pq" in first.scores else ""
    note = f" {TRACK_NOTE}" if "hota" in first.scores else ""
    return (
        f"Percent,{groups} over {first.scores['frames']} labelled frames. "
        f"Protocol: {first.scores['protocol']}.{note} {spread}"
    )
