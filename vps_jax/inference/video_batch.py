"""`predict` on a folder of videos: a result folder for each, and a record of which are done."""

import collections
import contextlib
import errno
import hashlib
import json
import pathlib
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import filelock
import numpy as np

from vps_jax.errors import UserError
from vps_jax.formats.result_folder import ResultWriter, frame_name
from vps_jax.inference.output_options import OutputOptions
from vps_jax.inference.write_results import OVERLAY, Summary
from vps_jax.io.files import File, check_empty, is_stray, write_atomically
from vps_jax.io.json_files import json_fields
from vps_jax.io.video import Video
from vps_jax.runtime.progress import notify
from vps_jax.structures import LabelSpace, Panoptic
from vps_jax.weights.model_files import SavedModel

RECORD = "predict.json"
_KIND = "vps_jax predict"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _fingerprint(path: pathlib.Path) -> str:
    """Of its size and its start, which a copy keeps and an edit seldom does."""
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{hashlib.sha256(file.read(1 << 20)).hexdigest()[:16]}"


def model_digest(model: SavedModel) -> str:
    """The same for the same model, wherever it lies."""
    digest = hashlib.sha256(repr((model.labels, model.fill_void, model.stretch)).encode())
    for path in sorted(model.weights):
        digest.update(np.asarray(model.weights[path]).tobytes())
    return digest.hexdigest()[:16]


def _own_files(labels: LabelSpace, options: OutputOptions, name: str) -> re.Pattern[str]:
    """The paths that a run writes. A trial shows them, as a plug-in's format may use any."""
    label = max(range(len(labels)), key=lambda label: labels.is_thing[label])
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        writer = ResultWriter(folder, labels, options.formats, name=name)
        writer.write(Panoptic.from_maps([[label]], [[int(labels.is_thing[label])]]))
        paths = {folder / OVERLAY, *folder.rglob("*")}
        writer.close()
        paths |= {*folder.rglob("*")}
    paths |= {path.with_name(f".{path.name}.partial") for path in paths}
    patterns = (re.escape(path.relative_to(folder).as_posix()) for path in paths)
    return re.compile("|".join(patterns).replace(frame_name(0), r"\d{6,}"))


def _clear(folder: pathlib.Path, own: re.Pattern[str]) -> None:
    """Removes what an earlier run wrote, and leaves any other file."""
    for parent, _, names in folder.walk(top_down=False):
        for path in (parent / name for name in names):
            if own.fullmatch(path.relative_to(folder).as_posix()):
                path.unlink()
        if own.fullmatch(parent.relative_to(folder).as_posix()) and not any(parent.iterdir()):
            parent.rmdir()


class VideoBatch:
    """An output folder that is new, or that an earlier batch has written to."""

    def __init__(self, output: pathlib.Path) -> None:
        self._output, self._record = output, output / RECORD
        self._settings: dict[str, Any] = {}
        # By file name: its `folder` and `fingerprint` and, once it is done, its `summary`.
        self._videos: dict[str, dict[str, Any]] = {}
        self._read()

    def _read(self) -> None:
        if not self._record.is_file():
            check_empty(self._output)
            return
        with json_fields(File.at(self._record)) as record:
            if not isinstance(record, dict) or record.get("kind") != _KIND:
                raise UserError("predict didn't write this file. Name another --output.")
            self._settings, self._videos = dict(record["settings"]), {}
            for name, entry in record["videos"].items():
                folder, summary = entry["folder"], entry["summary"]
                if not folder or "/" in folder or is_stray(folder):
                    raise UserError(f"{folder!r} is no folder's name.")
                if (self._output / folder).exists():  # Removing one asks for it to be done again.
                    self._videos[name] = {
                        "folder": folder,
                        "fingerprint": entry["fingerprint"],
                        "summary": summary and Summary(**summary)._asdict(),
                    }

    def _save(self) -> None:
        record = {"kind": _KIND, "settings": self._settings, "videos": self._videos}
        write_atomically(self._record, json.dumps(record, indent=1))

    @contextlib.contextmanager
    def _claimed(self, settings: Mapping[str, Any]) -> Iterator[None]:
        self._output.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self._output / ".lock", timeout=0).acquire()
        except filelock.Timeout:
            raise UserError(f"another predict is writing to {self._output}.") from None
        with lock:
            self._read()
            old, new = self._settings, json.loads(json.dumps(settings))
            changes = [
                f"--{name} was {json.dumps(old.get(name))}, and is {json.dumps(new.get(name))}"
                for name in old | new
                if old.get(name) != new.get(name)
            ]
            if changes and self._videos:
                raise UserError(
                    f"{self._output} was begun with other settings: {'; '.join(changes)}. "
                    "Give the same ones, or name another --output."
                )
            self._settings = new
            yield

    def _folder_names(self, paths: Sequence[pathlib.Path]) -> dict[pathlib.Path, str]:
        """A video's stem or, if two share that, its whole name. A name that was given stays."""
        stems = collections.Counter(path.stem.casefold() for path in paths)
        taken = {RECORD, *(entry["folder"].casefold() for entry in self._videos.values())}
        names = {}
        for path in paths:
            if entry := self._videos.get(path.name):
                names[path] = entry["folder"]
                continue
            name = path.stem if stems[path.stem.casefold()] == 1 else path.name
            while name.casefold() in taken:
                name += "_"
            names[path] = name
            taken.add(name.casefold())
        return names

    def run(
        self,
        paths: Sequence[pathlib.Path],
        settings: Mapping[str, Any],
        labels: LabelSpace,
        options: OutputOptions,
        open_video: Callable[[pathlib.Path], Video],
        predict: Callable[[Video, pathlib.Path], Summary],
    ) -> tuple[dict[str, Summary], dict[str, str]]:
        """By file name, the summaries of the videos that are done, and the others' errors.

        `settings` are all that shapes the results, by the names of their flags.
        """

        def run_one(path: pathlib.Path, folder: pathlib.Path) -> Summary:
            entry, fingerprint = self._videos.get(path.name), _fingerprint(path)
            if entry and entry["summary"]:
                if entry["fingerprint"] != fingerprint:
                    raise UserError(f"it has changed since {folder} was written. Remove that.")
                notify("Done already.")
                return Summary(**entry["summary"])
            video = open_video(path)
            if entry:
                _clear(folder, _own_files(labels, options, video.name))
            else:
                check_empty(folder)
            entry = {"folder": folder.name, "fingerprint": fingerprint, "summary": None}
            self._videos[path.name] = entry
            self._save()
            try:
                summary = predict(video, folder)
                entry["summary"] = summary._asdict()
            except BaseException:
                if not folder.exists():  # Nothing was written, so the name isn't ours.
                    del self._videos[path.name]
                    self._save()
                raise
            self._save()
            return summary

        done, failed = {}, {}
        with self._claimed(settings):
            for number, (path, name) in enumerate(self._folder_names(paths).items(), 1):
                notify(f"[{number}/{len(paths)}] {path.name}")
                try:
                    done[path.name] = run_one(path, self._output / name)
                except (UserError, OSError) as error:
                    if isinstance(error, OSError) and error.errno in _NO_ROOM:
                        raise  # The other videos would fail too.
                    failed[path.name] = str(error).removeprefix(f"{path}: ")
                    notify(f"Failed: {failed[path.name]}")
        return done, failed


def describe_batch(done: Mapping[str, Summary], output: object) -> str:
    """A line for each video that is done, and one for them all."""
    tracks = sum((collections.Counter(x.tracks) for x in done.values()), collections.Counter[str]())
    total = Summary(sum(summary.frames for summary in done.values()), tracks)
    rows = [*done.items(), (f"{len(done)} videos in {output}", total)]
    return "\n".join(f"{name}: {x.frames} frames. {x.describe_tracks()}" for name, x in rows)
