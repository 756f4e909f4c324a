"""Runs in the environment of Datumaro and TrackEval: `peer_side.py TASK FOLDER [ARGUMENT…]`."""

import json
import pathlib
import sys

import numpy as np


def datumaro_reads(folder, name):
    """For each item, its annotations as [class, mask's pixel numbers or box, id]."""
    import datumaro as dm

    dataset = dm.Dataset.import_from(folder, name)
    names = dataset.categories()[dm.AnnotationType.label]
    items = {}
    for item in dataset:
        items[item.id] = [
            [
                names[x.label].name,
                x.get_bbox()
                if x.type == dm.AnnotationType.bbox
                else np.flatnonzero(x.image).tolist(),
                x.group if name == "cvat" else x.attributes.get("track_id"),
            ]
            for x in item.annotations
            if (x.type == dm.AnnotationType.bbox) == (name == "mot_seq")
            and not x.attributes.get("outside")
        ]
    return items


def datumaro_writes(folder, name):
    """The car and the café of exports.py."""
    import datumaro as dm

    def block(left):
        mask = np.zeros((32, 48), np.uint8)
        mask[8:20, left : left + 10] = 1
        return mask

    def item(time):
        left = 4 + 2 * time
        outline = [left, 8, left + 10, 8, left + 10, 20, left, 20]
        is_drawn = name in ("cvat", "coco_instances")
        car = (dm.Polygon if is_drawn else dm.Mask)(
            outline if is_drawn else block(left), id=1, label=0, attributes={"track_id": 1}
        )
        cafe = dm.Mask(block(30), id=2, label=1, attributes={"track_id": 2})
        image = dm.Image.from_numpy(np.zeros((32, 48, 3), np.uint8), ext=".jpg")
        return dm.DatasetItem(f"clip/{time}", subset="train", media=image, annotations=[car, cafe])

    dataset = dm.Dataset.from_iterable([*map(item, range(3))], categories=["car", "cafe"])
    # Without colours, its CamVid list has only names, which say nothing about the masks.
    colors = {"background": (0, 0, 0), "car": (9, 9, 200), "cafe": (200, 9, 9)}
    options = {"voc_segmentation": {"label_map": "source"}, "camvid": {"label_map": colors}}
    dataset.export(folder, name, save_media=True, **options.get(name, {}))


def trackeval_scores(folder, name):
    """HOTA of the one class, from what the test has laid out in truth/ and trackers/."""
    import trackeval

    paths = {"GT_FOLDER": f"{folder}/truth/", "TRACKERS_FOLDER": f"{folder}/trackers/"}
    plain = {"SKIP_SPLIT_FOL": True, "SEQ_INFO": {"0000": 3}}
    options = {
        "KittiMOTS": {"SEQ_INFO": {"0000": 3}, "GT_LOC_FORMAT": "{gt_folder}/{seq}.txt"},
        "MotChallenge2DBox": plain,
        "YouTubeVIS": {"SPLIT_TO_EVAL": "val"},
        "DAVIS": {"SEQ_INFO": {"0000": 3}},
    }
    dataset = getattr(trackeval.datasets, name)(paths | options[name])
    _, (sequence,), classes = dataset.get_eval_info()
    data = dataset.get_preprocessed_seq_data(
        dataset.get_raw_seq_data("ours", sequence), classes[-1]
    )
    return float(trackeval.metrics.HOTA().eval_sequence(data)["HOTA"].mean())


if __name__ == "__main__":
    task, folder, *arguments = sys.argv[1:]
    result = globals()[task](folder, *arguments)
    pathlib.Path(f"{folder}.json").write_text(json.dumps(result, default=int))
