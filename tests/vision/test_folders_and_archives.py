"""Image folders as people have them, and archives that are damaged or try to leave their folder."""

import io
import os
import stat
import tarfile
import zipfile

import numpy as np
import pytest

import sampan as paddle
from sampan.utils import download
from sampan.vision import datasets, transforms

Image = pytest.importorskip("PIL.Image")
GREY = 120


@pytest.fixture(params=["pil", "cv2"])
def backend(request, monkeypatch):
    pytest.importorskip({"pil": "PIL"}.get(request.param, request.param))
    monkeypatch.setattr(paddle.vision.image, "_backend", request.param)


def grey(mode="RGB"):
    return Image.new("RGB", (8, 6), (GREY,) * 3).convert(mode, palette=Image.Palette.ADAPTIVE)


@pytest.mark.filterwarnings("error")
def test_every_kind_of_file_makes_one_batch(tmp_path, backend):
    (folder := tmp_path / "a class [1]").mkdir()
    for name, mode in {"a.Bmp": "P", "b.TIFF": "CMYK", "c.png": "LA", "d.pgm": "L", "e f.ppm": "RGB"}.items():
        grey(mode).save(folder / name)
    Image.fromarray(np.full((6, 8), GREY * 257, np.uint16)).save(folder / "sixteen bits.png")
    grey("P").save(folder / "see-through.png", transparency=b"\x80")
    grey().save(folder / "progressive.jpg", progressive=True)
    grey().save(folder / "really a png.jpg", "PNG")
    grey().save(folder / "moving.webp", lossless=True, save_all=True, append_images=[Image.new("RGB", (8, 6))])
    for litter in (tmp_path / ".DS_Store", tmp_path / "labels.csv", folder / "Thumbs.db"):
        litter.write_bytes(b"x")
    (folder / "a folder.jpg").mkdir()
    data = datasets.DatasetFolder(tmp_path, transform=transforms.ToTensor())
    [(images, labels)] = paddle.io.DataLoader(data, batch_size=99)
    assert labels.tolist() == [0] * 10
    np.testing.assert_allclose(images.numpy() * 255, np.full((10, 3, 6, 8), GREY), atol=1.5)


def test_a_name_that_is_not_utf8_loads(tmp_path, backend):
    try:
        grey().save(tmp_path / os.fsdecode("猫.png".encode("gbk")))
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only UTF-8")
    assert np.asarray(datasets.ImageFolder(tmp_path)[0][0]).shape == (6, 8, 3)


def _encoded(kind):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(file := io.BytesIO(), kind)
    return file.getvalue()


DAMAGED = {
    "empty.jpg": lambda: b"",
    "page.jpg": lambda: b"<html>404</html>",
    "cut.jpg": lambda: _encoded("JPEG")[:300],
    "cut.png": lambda: _encoded("PNG")[:5000],
    "vast.bmp": lambda: (data := _encoded("BMP"))[:18] + (100_000).to_bytes(4, "little") * 2 + data[26:],
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_image_is_named(tmp_path, backend, name):
    (tmp_path / name).write_bytes(DAMAGED[name]())
    with pytest.raises(OSError, match=name):
        datasets.ImageFolder(tmp_path)[0]
    with pytest.raises(OSError, match=name):
        paddle.vision.image_load(tmp_path / name, "tensor")


def test_a_link_to_nothing_is_named(tmp_path, backend):
    (tmp_path / "gone.png").symlink_to(tmp_path / "nowhere")
    with pytest.raises(FileNotFoundError, match="gone"):
        datasets.ImageFolder(tmp_path)[0]


def test_a_link_to_the_root_brings_no_other_class(tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.png").touch()
    (tmp_path / "cat" / "all").symlink_to(tmp_path)
    assert datasets.DatasetFolder(tmp_path).targets == [0, 1]


@pytest.fixture
def inner(tmp_path):
    """The archive's folder. Beside it lies a file that must stay as it is."""
    (tmp_path / "kept").write_text("kept")
    (tmp_path / "in").mkdir()
    yield tmp_path / "in"
    assert sorted(os.listdir(tmp_path)) == ["in", "kept"] and (tmp_path / "kept").read_text() == "kept"


def tarred(path, *entries):
    with tarfile.open(path, "w:gz") as tar:
        for name, data, fields in entries:
            info = tarfile.TarInfo(name)
            for field, value in {"size": len(data), **fields}.items():
                setattr(info, field, value)
            tar.addfile(info, io.BytesIO(data))
    return path


@pytest.mark.parametrize("kind", [tarfile.LNKTYPE, tarfile.FIFOTYPE], ids=["hard link", "pipe"])
def test_only_plain_files_are_made(inner, kind):
    odd = ("a/x", b"", {"type": kind, "linkname": "../kept"})
    with pytest.warns(UserWarning, match="a/x"):
        download._decompress(tarred(inner / "a.tgz", odd, ("a/x", b"new", {"mode": 0o6777})))
    made = (inner / "a/x").lstat()
    assert stat.S_ISREG(made.st_mode) and made.st_nlink == 1 and not made.st_mode & (stat.S_ISUID | stat.S_ISGID)


def test_a_link_in_a_zip_becomes_a_plain_file(inner):
    link = zipfile.ZipInfo("a/x")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with zipfile.ZipFile(inner / "a.zip", "w") as archive:
        archive.writestr(link, "../../kept")
    download._decompress(inner / "a.zip")
    assert (inner / "a/x").read_text() == "../../kept"


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_that_is_already_there_is_replaced_and_not_written_through(inner, link):
    link(inner.parent / "kept", inner / "x")
    download._decompress(tarred(inner / "a.tgz", ("x", b"new", {})))
    assert (inner / "x").read_text() == "new"


def test_a_long_name_is_checked_too(inner):
    with pytest.raises(ValueError, match="outside its folder"):
        download._decompress(tarred(inner / "a.tgz", ("a", b"new", {"pax_headers": {"path": "../kept"}})))


def test_the_name_of_the_archive_cannot_choose_the_folder_above(inner):
    result = download._decompress(tarred(inner / "...tgz", ("kept", b"new", {}), ("b", b"", {})))
    assert os.path.dirname(os.path.realpath(result)) == str(inner.resolve())


def test_a_damaged_archive_is_named_and_leaves_no_part_of_a_file(inner):
    noise = np.random.default_rng(0).bytes(100_000)
    cut = tarred(inner / "cut.tgz", ("a/x", noise, {}))
    cut.write_bytes(cut.read_bytes()[:50_000])
    with zipfile.ZipFile(changed := inner / "changed.zip", "w") as archive:
        archive.writestr("a/x", noise)
    changed.write_bytes(changed.read_bytes().replace(noise[:9], bytes(9)))
    for path in (cut, changed):
        with pytest.raises(ValueError, match=f"{path.name} is damaged"):
            download._decompress(path)
    assert not list(inner.glob("a/*"))


def test_a_folder_that_cannot_be_listed_is_named(tmp_path, monkeypatch):
    for name in ("open", "shut"):
        (tmp_path / name).mkdir()
        Image.new("L", (2, 2)).save(tmp_path / name / "a.png")

    def scandir(path, real=os.scandir):  # permissions would not stop root
        if os.path.basename(path) == "shut":
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="shut are left out: Permission denied"):
        patch.setattr(os, "scandir", scandir)
        assert datasets.DatasetFolder(tmp_path).targets == [0]
