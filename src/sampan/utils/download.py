"""Downloads that are checksummed, resumable and safe to start from several processes at once."""

from __future__ import annotations

import os
from collections.abc import Iterable

from sampan._checks import Arguments
from sampan._formats import archives
from sampan.utils import _transfer

__all__ = ["get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
DOWNLOAD_RETRY_LIMIT = 3


def is_url(path: str) -> bool:
    """Whether the path is an HTTP or HTTPS address."""
    return path.startswith(("http://", "https://"))


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """Returns the path of the file in `WEIGHTS_HOME`, after downloading it if it is absent or damaged."""
    return get_path_from_url(url, WEIGHTS_HOME, md5sum)


def get_path_from_url(
    url: str,
    root_dir: str,
    md5sum: str | None = None,
    check_exist: bool = True,
    decompress: bool = True,
    method: str = "get",
) -> str:
    """Returns the path of the file in `root_dir` or, for an archive, of what it unpacks to.

    As in Paddle, a sound file that is already there is kept whatever `check_exist` says.
    """
    path = _download(url, root_dir, md5sum, method)
    return _decompress(path) if decompress and archives.is_archive(path) else path


def check_and_create_dir(path: str | None) -> None:
    """Makes the folder, unless it exists or is None."""
    if path is not None:
        if os.path.isfile(path):
            raise NotADirectoryError(f"check_and_create_dir: {path} is a file, not a folder.")
        os.makedirs(path, exist_ok=True)


# Libraries import these private names.


def _map_path(url: str, root_dir: str) -> str:
    name = os.path.basename(url)
    Arguments("download").require(name not in ("", ".", ".."), "url", url, "an address that ends in a file's name")
    return os.path.join(root_dir, name)


def _download(url: str, path: str, md5sum: str | None = None, method: str = "get") -> str:
    check = Arguments("download")
    check.require(isinstance(url, str) and is_url(url), "url", url, "an http or https address", AssertionError)
    check.require(method == "get", "method", method, "'get'", AssertionError)
    return _transfer.fetch(url, _map_path(url, path), md5sum, DOWNLOAD_RETRY_LIMIT)


def _md5check(fullname: str, md5sum: str | None = None) -> bool:
    return md5sum is None or _transfer.is_sound(fullname, md5sum)


def _decompress(fname: str) -> str:
    """Unpacks beside the archive. Several top-level members get a folder that is named after it."""
    fname = os.fspath(fname)
    if not archives.is_archive(fname):
        raise TypeError(f"download: {fname} is neither a tar nor a zip archive.")
    with archives.members(fname) as members:
        tops, beside = {member.parts[0] for member in members}, os.path.dirname(fname)
        stem, suffix = os.path.splitext(fname)
        result = os.path.join(beside, *tops) if len(tops) == 1 else stem if suffix else stem + "_files"
        archives.unpack(fname, members, beside if len(tops) == 1 else result)
    return result


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """The first endpoint of each host."""
    return set({endpoint.split(":")[0]: endpoint for endpoint in sorted(trainer_endpoints, reverse=True)}.values())
