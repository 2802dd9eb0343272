"""Downloads and archives, against a loopback server."""

import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from sampan.utils import _transfer, download

DATA = np.random.default_rng(0).bytes(4500)


def test_a_file_is_fetched_once_and_again_when_damaged(server, tmp_path, capsys):
    url, md5 = server.offer("a.bin", DATA)
    path = Path(download.get_weights_path_from_url(url, md5))
    assert (path, path.read_bytes()) == (tmp_path / "weights" / "a.bin", DATA)
    printed = capsys.readouterr()
    assert "a.bin: 100%" in printed.err and not printed.out
    download.get_weights_path_from_url(url, md5.upper())
    assert len(server.requests) == 1
    path.write_bytes(b"damaged")
    download.get_weights_path_from_url(url, md5)
    assert path.read_bytes() == DATA and os.listdir(path.parent) == ["a.bin"]


@pytest.mark.parametrize(
    ("faults", "ranges"),
    [
        (["cut"] * 4, [None, "bytes=1000-", "bytes=2000-", "bytes=3000-", "bytes=4000-"]),
        (["cut", "whole"], [None, "bytes=1000-"]),
        (["busy", "silence"], [None, None, None]),
    ],
)
def test_a_failed_transfer_goes_on(server, tmp_path, monkeypatch, faults, ranges):
    monkeypatch.setattr(_transfer, "TIMEOUT", 1)
    server.faults += faults
    assert Path(download.get_path_from_url(server.offer("a.bin", DATA)[0], tmp_path)).read_bytes() == DATA
    assert server.requests == ranges


@pytest.mark.parametrize("later", [DATA, DATA[::-1]], ids=["same", "changed"])
def test_a_later_call_resumes_only_the_same_file(server, tmp_path, later):
    url, _ = server.offer("a.bin", DATA)
    server.faults += ["cut", "busy", "busy", "busy"]
    with pytest.raises(RuntimeError, match=r"503.*put the file at"):
        download.get_path_from_url(url, tmp_path)
    assert not (tmp_path / "a.bin").exists()
    server.offer("a.bin", later)
    assert Path(download.get_path_from_url(url, tmp_path)).read_bytes() == later
    assert server.requests[-1] == "bytes=1000-"


def test_failures_say_why_and_keep_the_old_file(server, tmp_path):
    url, md5 = server.offer("a.bin", DATA)
    (tmp_path / "a.bin").write_bytes(b"old")
    with pytest.raises(RuntimeError, match=f"its MD5 is {md5}, not 00"):
        download.get_path_from_url(url, tmp_path, "00")
    with pytest.raises(RuntimeError, match="404"):
        download.get_path_from_url(url + "x", tmp_path)
    assert len(server.requests) == 4
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.bin": b"old"}
    with pytest.raises(AssertionError, match="http or https"):
        download.get_path_from_url("a.bin", tmp_path)
    with pytest.raises(ValueError, match="relative paths"):
        paddle.dataset.common.download(url, "set", md5, "../a.bin")


def test_processes_share_one_transfer(server, tmp_path):
    url, md5 = server.offer_tar("set.tgz", {f"set/{n}": DATA for n in range(50)})
    code = "import sys; from sampan.utils import download; print(flush=True); input(); "
    command = [sys.executable, "-c", code + "download.get_path_from_url(*sys.argv[1:])", url, tmp_path, md5]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        os.write(process.stdin.fileno(), b"\n")
    for process in processes:
        process.communicate()
    assert [process.returncode for process in processes] == [0, 0, 0] and len(server.requests) == 1
    assert [path.read_bytes() for path in (tmp_path / "set").iterdir()] == [DATA] * 50


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.fixture(params=["pack.tar", "pack.zip"])
def unpacked(request, server, tmp_path):
    def unpack(files):
        is_tar = request.param.endswith("tar")
        url, md5 = server.offer_tar(request.param, files) if is_tar else server.offer(request.param, zipped(files))
        return Path(download.get_path_from_url(url, tmp_path / "in", md5)).relative_to(tmp_path / "in")

    return unpack


@pytest.mark.parametrize(
    ("names", "result", "first"),
    [
        (["one.txt"], "one.txt", "one.txt"),
        (["./v1.0/a", "./v1.0/b/c"], "v1.0", "v1.0/a"),
        (["a", "b"], "pack", "pack/a"),
    ],
)
def test_where_an_archive_unpacks(unpacked, tmp_path, names, result, first):
    assert unpacked(dict.fromkeys(names, b"text")) == Path(result)
    assert (tmp_path / "in" / first).read_bytes() == b"text"


@pytest.mark.parametrize("name", ["../out", "a/../../out", "..\\out", "{}/out"])
def test_an_archive_stays_in_its_folder(unpacked, tmp_path, name):
    with pytest.raises(ValueError, match="outside its folder"):
        unpacked({"a/good": b"", name.format(tmp_path): b""})
    assert os.listdir(tmp_path) == ["in"] and len(os.listdir(tmp_path / "in")) == 1


def test_links_are_not_made_or_followed(server, tmp_path):
    url, _ = server.offer_tar("a.tar", {"a/link": str(tmp_path), "a/link/out": b""})
    with pytest.warns(UserWarning, match="a/link"):
        download.get_path_from_url(url, tmp_path / "in")
    (tmp_path / "in" / "b").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="outside its folder"):
        download.get_path_from_url(server.offer_tar("b.tar", {"b/out": b""})[0], tmp_path / "in")
    assert os.listdir(tmp_path) == ["in"]


def test_pretrained_weights_are_loaded(server, monkeypatch):
    models = paddle.vision.models
    state = models.squeezenet1_1().state_dict()
    paddle.save(state, file := io.BytesIO())
    monkeypatch.setitem(models.squeezenet.model_urls, "squeezenet1_1", server.offer("w.pdparams", file.getvalue()))
    for key, value in models.squeezenet1_1(pretrained=True).state_dict().items():
        np.testing.assert_array_equal(value.numpy(), state[key].numpy())
    with pytest.raises(AssertionError, match=r"mobilenetv1_0\.25 has no pretrained weights"):
        models.mobilenet_v1(pretrained=True, scale=0.25)


def test_one_endpoint_for_each_host():
    assert download._get_unique_endpoints(["b:2", "a:2", "a:1"]) == {"a:1", "b:2"}
