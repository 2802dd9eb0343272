"""Where data sets are kept, and how they get there."""

from __future__ import annotations

import glob
import gzip
import os
import pickle
import re
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import IO, Any

from sampan._checks import Arguments
from sampan._formats import atomic, pickle_reader
from sampan._formats.source import FormatError, Source
from sampan.reader._batch import batch
from sampan.utils import _transfer
from sampan.utils import download as _download

__all__: list[str] = []

HOME = os.path.expanduser("~") if os.access(os.path.expanduser("~"), os.W_OK) else tempfile.gettempdir()
DATA_HOME = os.path.join(HOME, ".cache", "paddle", "dataset")

_Reader = Callable[[], Iterator[Any]]


def must_mkdirs(path: str) -> None:
    """Makes the folder, unless it exists."""
    os.makedirs(path, exist_ok=True)


def md5file(fname: str) -> str:
    """The file's MD5, in hexadecimal."""
    return _transfer.md5_of(fname)


def download(url: str, module_name: str, md5sum: str | None, save_name: str | None = None) -> str:
    """Returns the path of the file under `DATA_HOME/module_name`, after downloading it if it is absent or damaged."""
    check, name = Arguments("download"), os.path.basename(url) if save_name is None else save_name
    check.require(_download.is_url(url), "url", url, "an http or https address")
    for part in (module_name, name):
        is_inside = part and not os.path.isabs(part) and ".." not in re.split(r"[/\\]", part)
        check.require(is_inside, "module_name and the file's name", part, "relative paths without '..'")
    return _transfer.fetch(url, os.path.join(DATA_HOME, module_name, name), md5sum, _download.DOWNLOAD_RETRY_LIMIT)


def split(
    reader: _Reader,
    line_count: int,
    suffix: str = "%05d.pickle",
    dumper: Callable[[Any, IO[bytes]], object] = pickle.dump,
) -> None:
    """Writes each run of `line_count` samples to the file `suffix % number`."""
    Arguments("split").require(callable(dumper), "dumper", dumper, "a function", TypeError)
    for number, samples in enumerate(batch(reader, line_count)()):
        with atomic.replacing(suffix % number) as file:
            dumper(samples, file)


def cluster_files_reader(
    files_pattern: str, trainer_count: int, trainer_id: int, loader: Callable[[IO[bytes]], Any] = pickle.load
) -> _Reader:
    """Reads this trainer's share of the files that `split` wrote. By default, they may hold only plain data."""
    Arguments("cluster_files_reader").require(callable(loader), "loader", loader, "a function", TypeError)

    def reader() -> Iterator[Any]:
        for path in sorted(glob.glob(files_pattern))[trainer_id::trainer_count]:
            with open(path, "rb") as file:
                yield from _unpickled(path, file) if loader is pickle.load else loader(file)

    return reader


def _check_exists_and_download(path: str | None, url: str, md5: str, module_name: str, download: bool = True) -> str:
    """Libraries import this name."""
    if path and os.path.exists(path):
        return path
    Arguments("download").require(download, "path", path, "a file that exists, unless download=True")
    return _located("download", "path", None, True, url, module_name, md5)


def _located(owner: object, name: str, path: str | None, may_download: bool, url: str, folder: str, md5: str) -> str:
    """The path that the user gave or else that of the downloaded file, which may be there from an earlier run."""
    if path:
        return os.fspath(path)
    may_use = may_download or _transfer.is_sound(os.path.join(DATA_HOME, folder, os.path.basename(url)), md5)
    Arguments(owner).require(may_use, name, path, "a file's path, unless download=True", AssertionError)
    return download(url, folder, md5)


def _mode(owner: object, mode: str, modes: Collection[str], name: str = "mode") -> str:
    Arguments(owner).require(str(mode).lower() in modes, name, mode, f"one of {list(modes)}", AssertionError)
    return mode.lower()


def _unpickled(name: str, file: IO[bytes]) -> Any:
    try:
        return pickle_reader.load(Source(file))
    except FormatError as error:
        raise ValueError(f"{name} cannot be loaded: {error}.") from error


def _members(path: str, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
    """The names and contents of some files of a tar archive, in one pass over it."""
    try:
        with tarfile.open(path) as tar:
            for entry in tar:
                if entry.isfile() and wanted(entry.name) and (file := tar.extractfile(entry)):
                    yield entry.name, file.read()
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is not a whole tar archive. Download it again.") from error


def _member(path: str, ending: str) -> bytes:
    for _, data in _members(path, lambda name: name.endswith(ending)):
        return data
    raise ValueError(f"{path} is not the archive of this data set: it has no file {ending}.")


def _vocabulary(counts: Mapping[Any, int], cutoff: int) -> dict[Any, int]:
    """Numbers the words that occur more than `cutoff` times, commonest first, and then "<unk>"."""
    words = [word for word, count in counts.items() if count > cutoff]
    return _numbered([*sorted(words, key=lambda word: (-counts[word], isinstance(word, bytes), word)), "<unk>"])


def _numbered(words: Iterable[Any]) -> dict[Any, int]:
    return {word: number for number, word in enumerate(words)}


def _lines(data: bytes) -> list[str]:
    """Only \\n and \\r end a line, unlike in `str.splitlines`."""
    return [line.decode().strip() for line in data.removeprefix(b"\xef\xbb\xbf").splitlines()]
