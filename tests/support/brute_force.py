"""The metrics as their definitions read, a mask at a time. Videos are (classes, ids) [T, H, W]."""

import collections

import numpy as np

from vps_jax import VOID


def _tubes(classes, ids, by_id=False):
    tubes, class_of_id = {}, {}
    for label, number in dict.fromkeys(zip(classes.ravel().tolist(), ids.ravel().tolist())):
        if label != VOID:
            mask = (classes == label) & (ids == number)
            label = class_of_id.setdefault(number, label) if by_id and number else label
            tubes[label, number] = tubes.get((label, number), False) | mask
    return tubes


def vpq(videos, is_thing, window, by_id=False):
    """PQ of each class that was counted."""
    iou_sum, tp, fp, fn = (collections.Counter() for _ in range(4))
    for truth, prediction in videos:
        for start in range(len(truth[0]) - window + 1):
            part = slice(start, start + window)
            true_tubes = _tubes(truth[0][part], truth[1][part])
            tubes = _tubes(prediction[0][part], prediction[1][part], by_id)
            void = truth[0][part] == VOID
            crowds = {
                c: true_tubes.pop((c, n)) for c, n in list(true_tubes) if is_thing[c] and not n
            }
            for (label, _), true_mask in true_tubes.items():
                for key, mask in tubes.items():
                    iou = (true_mask & mask).sum() / ((true_mask | mask) & ~void).sum()
                    if key[0] == label and iou > 0.5:
                        iou_sum[label] += iou
                        tp[label] += 1
                        del tubes[key]
                        break
                else:
                    fn[label] += 1
            for (label, _), mask in tubes.items():
                if (mask & (void | crowds.get(label, False))).sum() / mask.sum() <= 0.5:
                    fp[label] += 1
    return {c: iou_sum[c] / (tp[c] + fp[c] / 2 + fn[c] / 2) for c in {*tp, *fp, *fn}}


def stq(videos, is_thing):
    """AQ and mIoU."""
    things = np.flatnonzero(is_thing)
    qualities = []
    for truth, prediction in videos:
        counted = ~(np.isin(truth[0], things) & (truth[1] == 0))
        true_tubes, tubes = (
            [mask & counted for (label, _), mask in _tubes(*side).items() if is_thing[label]]
            for side in (truth, prediction)
        )
        qualities += [
            sum((g & p).sum() ** 2 / (g | p).sum() for p in tubes) / g.sum()
            for g in true_tubes
            if g.any()
        ]
    true, found = (np.concatenate([video[i][0].ravel() for video in videos]) for i in (0, 1))
    true, found = true[true != VOID], found[true != VOID]
    labels = {*true, *found}
    ious = [((true == c) & (found == c)).sum() / ((true == c) | (found == c)).sum() for c in labels]
    return np.mean(qualities or [0]), np.mean(ious)
