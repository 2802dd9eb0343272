"""The data sets, on small files in their real formats."""

import gzip
import io
import os
import pickle
import struct

import numpy as np
import pytest
from PIL import Image

import sampan as paddle
from sampan import dataset, text
from sampan.vision import datasets
from vision.test_downloads import zipped

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 3072), np.uint8)


@pytest.fixture
def point(monkeypatch):
    """Gives the constants `pattern % "URL"` and `pattern % "MD5"` of some modules or classes a loopback file."""

    def point(source, pattern, *owners):
        for owner in owners:
            for name, value in zip(("URL", "MD5"), source):
                monkeypatch.setattr(owner, pattern % name, value)

    return point


def picture(kind, mode="RGB", colour=(200, 100, 50)):
    Image.new("RGB", (8, 6), colour).convert(mode).save(file := io.BytesIO(), kind)
    return file.getvalue()


def lists(samples):
    return [[np.asarray(field).tolist() for field in sample] for sample in samples]


def test_mnist(server, point):
    images = gzip.compress(struct.pack(">4I", 2051, 3, 28, 28) + PIXELS[:, :784].tobytes())
    owners = dataset.mnist, datasets.MNIST, datasets.FashionMNIST
    point(server.offer("images.gz", images), "TRAIN_IMAGE_%s", *owners)
    point(server.offer("labels.gz", gzip.compress(struct.pack(">2I3B", 2049, 3, 7, 0, 9))), "TRAIN_LABEL_%s", *owners)
    with pytest.raises(AssertionError, match="unless download=True"):
        datasets.MNIST(download=False)
    image, label = datasets.FashionMNIST(mode="Train")[2]
    assert (image.mode, image.tobytes(), label.tolist()) == ("L", PIXELS[2, :784].tobytes(), [9])
    flat, labels = zip(*dataset.mnist.train()())
    np.testing.assert_allclose(flat, PIXELS[:, :784] / 127.5 - 1, atol=1e-6)
    digits = datasets.MNIST(download=False, backend="cv2", transform=np.transpose)
    assert labels == (7, 0, 9) and len(digits) == 3 and digits[0][0].dtype == np.float32
    np.testing.assert_array_equal(digits[0][0].T.ravel(), PIXELS[0, :784])
    with pytest.raises(ValueError, match=r"labels\.gz is not a whole MNIST file of images"):
        datasets.MNIST(digits.label_path, digits.image_path)


def test_cifar(server, point):
    def batch(rows, key):
        return pickle.dumps({b"data": PIXELS[rows], key: list(rows)}, 2)

    files = {"c/data_batch_2": batch([2], b"labels"), "c/data_batch_1": batch([0, 1], b"labels")}
    files |= {"c/test_batch": pickle.dumps(os.getcwd, 2), "c/train": batch([1], b"fine_labels")}
    for pattern in ("CIFAR10_%s", "CIFAR100_%s"):
        point(server.offer_tar("c.tar", files), pattern, dataset.cifar, datasets.cifar)
    assert lists(datasets.Cifar10()) == lists(zip(PIXELS.reshape(3, 3, 32, 32).transpose(0, 2, 3, 1), range(3)))
    assert [label for _, label in paddle.reader.firstn(dataset.cifar.train10(cycle=True), 4)()] == [2, 0, 1, 2]
    np.testing.assert_allclose(next(dataset.cifar.train100()())[0], PIXELS[1] / 255, 1e-6)
    assert datasets.Cifar100()[0][1] == 1
    with pytest.raises(ValueError, match=r"test_batch in .*getcwd"):
        datasets.Cifar10(mode="test")


def test_flowers(server, point):
    from scipy.io import savemat

    owners, files = (dataset.flowers, datasets.flowers), [picture("JPEG"), b"damaged", picture("JPEG", "L")]
    point(
        server.offer_tar("f.tgz", {f"jpg/image_0000{n + 1}.jpg": data for n, data in enumerate(files)}),
        "DATA_%s",
        *owners,
    )
    for name, tables in {"LABEL": {"labels": [5, 6, 7]}, "SETID": {"tstid": [3, 1], "trnid": [2]}}.items():
        savemat(file := io.BytesIO(), tables)
        point(server.offer(name, file.getvalue()), name + "_%s", *owners)
    assert [(image.mode, label.tolist()) for image, label in datasets.Flowers()] == [("L", [7]), ("RGB", [5])]
    assert list(dataset.flowers.train(tuple)()) == [(files[0], 4), (files[2], 6)]
    with pytest.raises(OSError, match=r"image_00002\.jpg is damaged"):
        datasets.Flowers(mode="test")[0]
    pytest.importorskip("cv2")
    mean = next(dataset.flowers.train()())[0].reshape(3, 224 * 224).mean(1)
    np.testing.assert_allclose(mean, [50 - 103.94, 100 - 116.78, 200 - 123.68], atol=2)


def test_voc(server, point):
    voc = dataset.voc2012
    files = {voc.SET_FILE.format("val"): b"a\r\n\n", voc.DATA_FILE.format("a"): picture("JPEG")}
    point(
        server.offer_tar("v.tar", files | {voc.LABEL_FILE.format("a"): picture("PNG", "L", (9, 9, 9))}),
        "VOC_%s",
        voc,
        datasets.voc2012,
    )
    [(image, mask)] = pickle.loads(pickle.dumps(datasets.VOC2012(mode="valid", backend="cv2")))
    assert image.shape == (6, 8, 3) and mask.tolist() == [[9] * 8] * 6
    assert lists(voc.val()()) == lists([(image, mask)])


@pytest.mark.parametrize("backend", ["pil", "cv2"])
def test_folders(tmp_path, monkeypatch, backend):
    pytest.importorskip({"pil": "PIL"}.get(backend, backend))
    monkeypatch.setattr(paddle.vision.image, "_backend", backend)
    files = {"cat/.hidden.png": picture("PNG", "RGBA"), "cat/B.JPG": picture("JPEG", "CMYK")}
    files |= {"cat/deep/c.png": picture("PNG", "L"), "狗/é.jpeg": picture("JPEG"), "狗/坏.png": picture("PNG")[:50]}
    for name, data in (
        files | dict.fromkeys(["cat/._B.JPG", "cat/notes.txt", ".ipynb_checkpoints/a.png"], b"x")
    ).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    (tmp_path / "cat/deep/up").symlink_to(tmp_path / "cat")
    folder = datasets.DatasetFolder(tmp_path, transform=np.asarray)
    assert folder.classes == ["cat", "狗"] and folder.targets == [0, 0, 0, 1, 1]
    assert datasets.ImageFolder(f"{tmp_path}/").samples == [str(tmp_path / name) for name in files]
    colours = [folder[index][0][3, 4] for index in range(4)]
    np.testing.assert_allclose(colours, [(200, 100, 50), (200, 100, 50), (124,) * 3, (200, 100, 50)], atol=3)
    with pytest.raises(OSError, match=r"坏\.png"):
        folder[4]
    assert list(datasets.ImageFolder(tmp_path, os.path.getsize, is_valid_file=lambda path: "notes" in path)) == [[1]]
    with pytest.raises(RuntimeError, match=r"no file that ends in \.gif"):
        datasets.DatasetFolder(tmp_path, extensions=[".gif"])


def test_image_files_as_tensors(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(picture("JPEG"))
    data, decode = paddle.vision.ops.read_file(path), paddle.vision.ops.decode_jpeg
    assert decode(data).tolist() == paddle.vision.image_load(path, "tensor").tolist()
    np.testing.assert_allclose(decode(data, "gray").numpy(), np.full((1, 6, 8), 124), atol=1)
    with pytest.raises(ValueError, match="whole JPEG file"):
        decode(data[:99])


def test_housing(server, point):
    rows = np.arange(70).reshape(5, 14)
    point(server.offer("h", "\r\n".join(" ".join(map(str, row)) for row in rows).encode()), "%s", dataset.uci_housing)
    assert lists(dataset.uci_housing.test()()) == lists(text.UCIHousing(mode="test")) == [[[0.5] * 13, [69]]]
    assert len(list(dataset.uci_housing.train()())) == 4


def test_imdb(server, point):
    files = {"train/neg/1.txt": b"Bad, bad film!\n", "train/pos/2.txt": b"Good film", "test/pos/3.txt": b"film"}
    point(server.offer_tar("i.tgz", {"aclImdb/" + name: data for name, data in files.items()}), "%s", dataset.imdb)
    reviews = text.Imdb(cutoff=1)
    assert reviews.word_idx == {b"film": 0, b"bad": 1, "<unk>": 2}
    assert lists(reviews) == [[[2, 0], [0]], [[1, 1, 0], [1]]]
    assert list(dataset.imdb.test(reviews.word_idx)()) == [([0], 0)] and dataset.imdb.word_dict() == {"<unk>": 0}


def test_imikolov(server, point):
    files = {"./simple-examples/data/ptb.train.txt": b" a b a \n", "./simple-examples/data/ptb.valid.txt": b"a\n"}
    point(server.offer_tar("p.tgz", files), "%s", dataset.imikolov)
    ids = dataset.imikolov.build_dict(1)
    assert ids == {b"a": 0, "<e>": 1, "<s>": 2, "<unk>": 3}
    assert list(dataset.imikolov.train(ids, 4)()) == [(2, 0, 3, 0), (0, 3, 0, 1)]
    assert lists(text.Imikolov(data_type="seq", min_word_freq=1)) == [[[2, 0, 3, 0], [0, 3, 0, 1]]]
    assert list(dataset.imikolov.train(ids, 3, dataset.imikolov.DataType.SEQ)()) == []


def test_movielens(server, point):
    files = {
        "movies": b"4::Caf\xe9 Story (1995)::Drama|Comedy\n",
        "users": b"2::F::25::7::123\n",
        "ratings": b"2::4::5::0\n" * 30,
    }
    films = dataset.movielens
    point(server.offer("m.zip", zipped({f"ml-1m/{name}.dat": data for name, data in files.items()})), "%s", films)
    held_out = (np.random.RandomState(0).random(30) < 0.1).sum()
    assert list(films.test()()) == [[2, 1, 2, 7, 4, [1, 0], [0, 1], [5.0]]] * held_out
    assert lists(text.Movielens()) == [[[2], [1], [2], [7], [4], [1, 0], [0, 1], [5.0]]] * (30 - held_out)
    assert (films.max_user_id(), films.max_movie_id(), films.max_job_id()) == (2, 4, 7)
    assert films.get_movie_title_dict() == {"café": 0, "story": 1}


def test_conll05(server, point):
    files = {"words": b"we\nall\nran\nfar\n\n", "props": b"- (A0*\n- *)\nrun (V*)\n- *\n\n"}
    files = {f"c/test.wsj.{name}.gz": gzip.compress(data) for name, data in files.items()}
    point(server.offer_tar("c.tgz", files), "DATA_%s", dataset.conll05)
    for name, data in {
        "WORDDICT": b"?\nwe\nran\neos\n",
        "VERBDICT": b"go\nrun",
        "TRGDICT": b"B-V\nI-A0\nO",
        "EMB": b"",
    }.items():
        point(server.offer(name, data), name + "_%s", dataset.conll05)
    expected = [[[1, 0, 2, 0], *[[word] * 4 for word in (1, 0, 2, 0, 3, 1)], [1] * 4, [0, 1, 2, 4]]]
    assert lists(dataset.conll05.test()()) == lists(text.Conll05st()) == expected


def test_translation(server, point):
    pairs, marks = b"a b b\tx\nno tab\n", b"<s>\n<e>\n<unk>\n"
    files = {
        "w/src.dict": marks + b"b\na\n",
        "w/trg.dict": marks + b"x\n",
        "w/train/train": pairs + b"a " * 79 + b"\tx",
    }
    point(server.offer_tar("14.tgz", files), "%s_TRAIN", dataset.wmt14)
    point(server.offer_tar("16.tgz", {"wmt16/train": pairs}), "DATA_%s", dataset.wmt16)
    for samples in (dataset.wmt14.train(4)(), text.WMT14(dict_size=4), dataset.wmt16.train(4, 4)()):
        assert lists(samples) == [[[0, 2, 3, 3, 1], [0, 3], [3, 1]]]
    assert lists(text.WMT16(None, "train", 9, 9, "de")) == [[[0, 3, 1], [0, 4, 3, 3], [4, 3, 3, 1]]]
    assert dataset.wmt16.get_dict("de", 9, reverse=True)[3] == dataset.wmt14.get_dict(9)[1][3] == "x"


def test_split_files_are_shared_among_trainers(tmp_path):
    dataset.common.split(lambda: range(7), 2, str(tmp_path / "%02d"))
    assert list(dataset.common.cluster_files_reader(str(tmp_path / "*"), 2, 1)()) == [2, 3, 6]
