"""Checks, before training, that a prepared copy's labels can teach something."""

from vps_jax.errors import UserError, name_some
from vps_jax.pipeline.record_reader import Prepared


def audit(copy: Prepared) -> list[str]:
    """Stops if fewer than two classes occur in train. Returns what the user should know."""
    names, notes = copy.labels.names, list(copy.metadata.get("notes", ()))
    for split in "train", "val":
        if (counts := copy.metadata["counts"].get(split)) is None:
            continue
        found = [name for name in names if counts["segments"].get(name)]
        if split == "train" and len(found) < 2:
            has = f"only the class {found[0]}" if found else "no class, only void"
            raise UserError(
                f"the labels of train have {has}, so they can't teach a model to tell anything "
                "apart. Label a second class, if only the background. "
                f"{copy.path / 'contact_sheet.jpg'} shows how they were read."
            )
        if absent := [name for name in names if name not in found]:
            effect = "can't be learned" if split == "train" else "can't be scored"
            notes.append(f"Absent from {split}, and so {effect}: {name_some(absent, 8)}.")
        if split == "train" and "objects" in counts:
            things = (name for name, thing in zip(names, copy.labels.is_thing) if thing)
            if unnumbered := [x for x in things if x in found and not counts["objects"].get(x)]:
                notes.append(
                    f"Things that never have an id in train, so that no object is learned: "
                    f"{name_some(unnumbered, 8)}."
                )
    return notes
