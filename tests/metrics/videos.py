"""Generated videos of moving objects, and a tracker's flawed results on them."""

import numpy as np

from vps_jax import VOID, Panoptic

CAR, PERSON = 3, 4


def tracked_video(rng, frames=30, size=(48, 96), objects=10):
    """(truth, prediction) for each frame.

    The truth has an ignore region. Predictions are shifted, ragged, split, merged, missed, made up
    and of the wrong class, and their ids switch and swap.
    """
    ys, xs = np.indices(size)
    classes = np.array([0, VOID, *rng.choice([CAR, PERSON], objects)])
    centres, speeds = rng.random((len(classes), 2)) * size, rng.normal(0, 1, (len(classes), 2))
    radii = rng.uniform(0.08, 0.25, (len(classes), 2)) * size[0]
    radii[1] *= 2
    ids, video = np.arange(len(classes)), []

    def disc(centre, radius):
        return np.hypot((ys - centre[0]) / radius[0], (xs - centre[1]) / radius[1]) < 1

    for _ in range(frames):
        centres += speeds
        if rng.random() < 0.2:
            ids[rng.integers(2, len(ids))] = ids.max() + 1
        if rng.random() < 0.1:
            swapped = rng.choice(np.arange(2, len(ids)), 2, replace=False)
            ids[swapped] = ids[swapped[::-1]]
        truth, semantic, instance = np.zeros((3, *size), int)
        for index in range(1, len(classes)):
            if rng.random() < 0.9:
                truth[disc(centres[index], radii[index])] = index
        for index in range(2, len(classes)):
            mask = disc(
                centres[index] + rng.normal(0, 1.5, 2), radii[index] * rng.uniform(0.7, 1.3)
            )
            mask &= rng.random(size) < 0.93
            flaw = rng.integers(12)
            if flaw == 0:
                continue
            semantic[mask] = CAR + PERSON - classes[index] if flaw == 1 else classes[index]
            instance[mask] = ids[index - 1 if flaw == 2 else index]
            if flaw == 3:
                instance[mask & (xs > centres[index, 1])] = 500 + index
        made_up = disc(centres[1] + rng.normal(0, 8, 2), rng.uniform(2, 6, 2))
        semantic[made_up], instance[made_up] = rng.choice([CAR, PERSON]), 900
        if rng.random() < 0.05:
            semantic[:] = instance[:] = 0
        true_frame = Panoptic.from_maps(classes[truth], truth)
        video.append((true_frame, Panoptic.from_maps(semantic, instance)))
    return video


def feed(metric, videos):
    for name, video in videos.items():
        for truth, prediction in video:
            metric.update(truth, prediction, name)
    return metric
