"""Data sets of the image files under a folder."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import sampan
from sampan._checks import Arguments
from sampan.io import Dataset
from sampan.vision._libraries import cv2
from sampan.vision.datasets._base import Transform
from sampan.vision.image import _in_colour, _opened, get_image_backend

__all__: list[str] = []

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")

_Extensions = Sequence[str] | None
_Filter = Callable[[str], bool] | None
_Loader = Callable[[str], Any] | None


def has_valid_extension(filename: str, extensions: Sequence[str]) -> bool:
    """Whether the name ends in one of these, in upper or lower case."""
    is_list = isinstance(extensions, list | tuple)
    Arguments("datasets").require(is_list, "extensions", extensions, "a list or tuple of suffixes", AssertionError)
    return filename.lower().endswith(tuple(map(str.lower, extensions)))


def _files(folder: str, extensions: _Extensions, is_valid_file: _Filter) -> list[str]:
    """Links are followed, unless they lead back up. What macOS and Jupyter leave beside images is no sample."""
    folder = os.path.join(folder, "")[:-1] or os.sep
    paths, above = [], {os.path.dirname(folder): frozenset(map(str, Path(os.path.realpath(folder)).parents))}
    for parent, children, names in os.walk(folder, onerror=_unreadable, followlinks=True):
        seen = above[parent] = above.get(os.path.dirname(parent), frozenset()) | {os.path.realpath(parent)}
        children[:] = [
            name for name in children if _is_folder(name) and os.path.realpath(os.path.join(parent, name)) not in seen
        ]
        paths += [(parent, name) for name in names if not name.startswith("._")]
    found = [os.path.join(*path) for path in sorted(paths)]
    found = [path for path in found if extensions is None or has_valid_extension(path, extensions)]
    return list(filter(is_valid_file, found))


def _unreadable(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):  # `make_dataset` may be given classes that have no folder
        warnings.warn(f"The samples in {error.filename} are left out: {error.strerror}.", stacklevel=2)


def _is_folder(name: str) -> bool:
    return name not in (".ipynb_checkpoints", "__MACOSX")


def make_dataset(
    dir: str, class_to_idx: Mapping[str, int], extensions: _Extensions, is_valid_file: _Filter = None
) -> list[tuple[str, int]]:
    """The path and the class of each file in the classes' folders, in sorted order."""
    root, classes = os.path.expanduser(dir), sorted(class_to_idx.items())
    return [
        (path, label) for name, label in classes for path in _files(os.path.join(root, name), extensions, is_valid_file)
    ]


def pil_loader(path: str) -> Any:
    """An RGB PIL image, whatever the file's mode."""
    return _in_colour(_opened(path))


def cv2_loader(path: str) -> Any:
    """An RGB array, whatever the file's mode."""
    data = np.fromfile(path, np.uint8)  # OpenCV cannot open every name itself
    try:
        image = cv2.imdecode(data, cv2.IMREAD_COLOR)
    except cv2.error:  # an empty file, or a header with an impossible size
        image = None
    if image is None:
        raise OSError(f"{path} is not an image that OpenCV can read. Remove or replace it.")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def default_loader(path: str) -> Any:
    """Loads with the current image back end."""
    return cv2_loader(path) if get_image_backend() == "cv2" else pil_loader(path)


class _Folder(Dataset[Any]):
    samples: list[Any]

    def __init__(
        self,
        root: str,
        loader: _Loader = None,
        extensions: _Extensions = None,
        transform: Transform = None,
        is_valid_file: _Filter = None,
    ) -> None:
        self.root, self.loader, self.transform = root, default_loader if loader is None else loader, transform
        self.extensions, self.dtype = IMG_EXTENSIONS if extensions is None else extensions, sampan.get_default_dtype()
        self._scan(os.path.expanduser(root), self.extensions if is_valid_file is None else extensions, is_valid_file)
        if not self.samples:
            where = "the subfolders of" if isinstance(self, DatasetFolder) else "the folder"
            wanted = "that is_valid_file accepts" if is_valid_file else f"that ends in {', '.join(self.extensions)}"
            raise RuntimeError(f"{type(self).__name__}: there is no file {wanted} in {where} {root}.")

    def _scan(self, root: str, extensions: _Extensions, is_valid_file: _Filter) -> None:
        self.samples = _files(root, extensions, is_valid_file)

    def _load(self, path: str) -> Any:
        return self.loader(path) if self.transform is None else self.transform(self.loader(path))

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(_Folder):
    """Each image under `root`, alone in a list. Files are chosen by `extensions`, by `is_valid_file` or by both."""

    def __getitem__(self, index: int) -> list[Any]:
        return [self._load(self.samples[index])]


class DatasetFolder(_Folder):
    """Pairs of an image and its class. Each subfolder of `root` is a class, and they are numbered in sorted order."""

    def _scan(self, root: str, extensions: _Extensions, is_valid_file: _Filter) -> None:
        self.classes, self.class_to_idx = self._find_classes(root)
        self.samples = make_dataset(root, self.class_to_idx, extensions, is_valid_file)
        self.targets = [label for _, label in self.samples]

    def _find_classes(self, dir: str) -> tuple[list[str], dict[str, int]]:
        names = sorted(name for name in os.listdir(dir) if _is_folder(name) and os.path.isdir(os.path.join(dir, name)))
        return names, {name: label for label, name in enumerate(names)}

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.samples[index]
        return self._load(path), label
