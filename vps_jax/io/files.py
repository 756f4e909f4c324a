"""Finds files in folders and zips alike, and guards what commands write."""

import contextlib
import dataclasses
import functools
import gzip
import hashlib
import io
import os
import pathlib
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

from vps_jax.errors import UserError, about

PathLike = str | os.PathLike[str]

MAX_MEMBER_BYTES = 2 << 30  # A member is read into memory, and the zips within zips stay there.
MAX_MEMBERS = 2_000_000  # Of one archive.
# What zipfile raises for damaged, encrypted or oddly compressed data.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError)
TAR_ERRORS = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)


@dataclasses.dataclass(frozen=True, slots=True)
class File:
    """A file on disk, in a zip or in a prepared data set."""

    path: str
    read: Callable[[], bytes]
    size: int = 0
    stamp: int = 0  # Changes when the content does: a time of change or a checksum.

    @classmethod
    def at(cls, path: PathLike) -> File:
        status = os.stat(path)
        read = functools.partial(_read_bytes, path)
        return cls(os.fspath(path), read, status.st_size, status.st_mtime_ns)

    def decode[T](self, decoder: Callable[..., T], *args: Any) -> T:
        """`decoder(content, *args)`, with this file's name on any error."""
        with about(self.path):
            return decoder(self.read(), *args)


def _read_bytes(path: PathLike) -> bytes:
    return pathlib.Path(path).read_bytes()


def natural_key(name: str) -> list[tuple[int, str]]:
    """Sorts 2.jpg before 10.JPG."""
    return [(int(digits or -1), text) for digits, text in re.findall(r"(\d+)|(\D+)", name.lower())]


def is_stray(name: str) -> bool:
    """Whether a file manager, not the user, made this file or folder."""
    return name.startswith(".") or name == "__MACOSX"


class FileTree:
    """Every file under some folders and zips, zips within them included. Nothing is unpacked."""

    def __init__(self, sources: Sequence[PathLike]) -> None:
        self.sources = [os.path.abspath(os.path.expanduser(source)) for source in sources]
        self._files: list[File] = []
        self._stamps: dict[str, int] = {}  # Of the files on disk.
        self._sizes: list[tuple[str, int]] = []  # Of those too.
        self._held = 0  # Bytes of zips in memory.
        for source in self.sources:
            if os.path.isdir(source):
                self._add_folder(source, ancestors=())
            elif not os.path.exists(source):
                raise UserError(f"{source}: no such folder or zip.")
            else:
                self._add(File.at(source), on_disk=True)

    def __str__(self) -> str:
        return ", ".join(self.sources)

    def find(self, pattern: str) -> dict[Any, File]:
        """The files whose paths end in `pattern`, by the text of its group or groups.

        A zip counts as a folder, named without `.zip`. A file may be there twice, as in a zip
        beside its unpacked copy, but two different files for one key are an error.
        """
        regex = re.compile(f"/{pattern}$", re.IGNORECASE)
        found: dict[Any, File] = {}
        for file in self._files:
            if match := regex.search(search_path(file)):
                key = match.groups() if regex.groups != 1 else match[1]
                first = found.setdefault(key, file)
                if first is not file and not same_content(first, file):
                    raise UserError(
                        f"{first.path} and {file.path} differ, and either could be meant. "
                        "Remove one, or give a narrower path."
                    )
        return found

    def inner_path(self, file: File) -> str:
        """From its source down, with a zip as a folder. Among several, the source is named too."""
        source = next(x for x in self.sources if f"{file.path}/".startswith(f"{x.rstrip('/')}/"))
        if self.sources[1:] or source == file.path:
            source = os.path.dirname(source)
        return file.path[len(source) :].lstrip("/").replace(".zip/", "/")

    def digest(self) -> str:
        """Changes when a file is added, removed or edited."""
        state = sorted(self._stamps.items()), sorted(self._sizes)
        return hashlib.sha256(repr(state).encode()).hexdigest()

    def is_on_disk(self, file: File) -> bool:
        return file.path in self._stamps

    def one(self, pattern: str) -> File | None:
        """The file whose path ends in `pattern`, which has no group."""
        return self.find(pattern).get(())

    def stamps_on_disk(self, files: Iterable[File]) -> dict[str, int]:
        """The times of change of these files or, for members, of their zips."""
        stamps = {}
        for file in files:
            path = file.path
            while path not in self._stamps:
                path = os.path.dirname(path)
            stamps[path] = self._stamps[path]
        return stamps

    def _add_folder(self, folder: str, ancestors: tuple[str, ...]) -> None:
        real = os.path.realpath(folder)
        if real in ancestors:  # A link back up the tree.
            return
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if is_stray(entry.name):
                continue
            if entry.is_dir():
                self._add_folder(entry.path, (*ancestors, real))
            elif entry.is_file():
                self._add(File.at(entry.path), on_disk=True)

    def _add(self, file: File, on_disk: bool, depth: int = 0) -> None:
        if on_disk:
            self._stamps[file.path] = file.stamp
            self._sizes.append((file.path, file.size))
        if not file.path.lower().endswith(".zip") or depth == 2:
            self._files.append(file)
            return
        with about(file.path):
            self._held += 0 if on_disk else file.size
            if self._held > MAX_MEMBER_BYTES:
                raise UserError(f"over {MAX_MEMBER_BYTES >> 30} GiB of zips in zips. Unpack it.")
            try:
                archive = zipfile.ZipFile(file.path if on_disk else io.BytesIO(file.read()))
            except _ZIP_ERRORS as error:
                raise UserError(f"not a whole zip ({error}). Did the download finish?") from None
            if len(archive.infolist()) > MAX_MEMBERS:
                raise UserError(f"over {MAX_MEMBERS:,} files in one zip. Unpack it first.")
        for member in archive.infolist():
            name = member.filename.replace("\\", "/").removeprefix("./")
            if name.rpartition("/")[2] and not any(map(is_stray, name.split("/"))):
                read = functools.partial(_read_member, archive, member)
                inner = File(f"{file.path}/{name}", read, member.file_size, member.CRC)
                self._add(inner, on_disk=False, depth=depth + 1)


def search_path(file: File) -> str:
    """The path that `FileTree.find` matches."""
    return file.path.replace(".zip/", "/")


def same_content(first: File, second: File) -> bool:
    """Large compressed images go by size, as there may be a hundred thousand of them."""
    by_size = first.size > 1 << 17 and first.path.lower().endswith((".png", ".jpg"))
    return first.size == second.size and (by_size or first.read() == second.read())


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.file_size > MAX_MEMBER_BYTES:
        raise UserError(f"over {MAX_MEMBER_BYTES >> 30} GiB inside a zip. Unpack the zip first.")
    try:
        return archive.read(member)
    except _ZIP_ERRORS as error:
        raise UserError(f"can't be unpacked ({error}). Download the zip again.") from None


def tar_members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Its files, each checked against the limits before it is unpacked."""
    for count, member in enumerate(archive):
        if count >= MAX_MEMBERS or member.size > MAX_MEMBER_BYTES:
            limits = f"{MAX_MEMBERS:,} files, of {MAX_MEMBER_BYTES >> 30} GiB each"
            raise UserError(f"{member.name} is past an archive's limits: {limits}.")
        if member.isfile() and not is_stray(member.name.rpartition("/")[2]):
            yield member
    while archive.fileobj.read(1 << 20):  # gzip's checksum comes last.
        pass


def split_paths(text: str) -> list[str]:
    """Commas separate paths, unless the whole text is one."""
    if os.path.exists(os.path.expanduser(text)):
        return [text]
    return [part.strip() for part in text.split(",") if part.strip()]


def local_path(path: PathLike) -> pathlib.Path:
    if "://" in os.fspath(path):
        raise UserError(f"{path}: this must be a local path.")
    return pathlib.Path(path).expanduser()


def any_path(path: PathLike) -> pathlib.Path:
    """A local path, or one in a bucket, which acts like it."""
    if not is_remote(path):
        return local_path(path)
    from etils import epath

    return cast(pathlib.Path, epath.Path(path))


def is_remote(path: PathLike) -> bool:
    return os.fspath(path).startswith("gs://")


def check_empty(path: pathlib.Path) -> None:
    """Refuses a folder in which writing could overwrite something."""
    if path.exists() and not (path.is_dir() and all(is_stray(p.name) for p in path.iterdir())):
        raise UserError(f"{path} exists and isn't an empty folder. Name another, or remove it.")


def check_unused(folder: PathLike) -> pathlib.Path:
    """The local folder, if it is new or empty."""
    check_empty(path := local_path(folder))
    return path


def write_atomically(path: pathlib.Path, content: bytes | str) -> None:
    """Readers see the old file or the new one, never a part."""
    content = content.encode() if isinstance(content, str) else content
    if is_remote(path):  # A bucket shows an object only once it is whole.
        path.write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
    partial.replace(path)


@contextlib.contextmanager
def replacing_entries(folder: pathlib.Path) -> Iterator[pathlib.Path]:
    """A hidden folder to write in. If all goes well, its entries replace those of `folder`.

    Files that have no new version stay.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=folder) as scratch:
        new, old = pathlib.Path(scratch, "new"), pathlib.Path(scratch, "old")
        new.mkdir()
        old.mkdir()
        yield new
        for entry in list(new.iterdir()):
            if (folder / entry.name).is_dir():
                (folder / entry.name).rename(old / entry.name)
            entry.replace(folder / entry.name)
        for path in old.rglob("*"):
            if path.is_file() and not (place := folder / path.relative_to(old)).exists():
                place.parent.mkdir(parents=True, exist_ok=True)
                path.rename(place)
