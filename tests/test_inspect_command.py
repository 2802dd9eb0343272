"""`sampan inspect`."""

import pickle
import re
import shutil

import pytest

import sampan as paddle
from paddle_scripts import DATA
from sampan import _cli
from sampan._formats import program_desc


@pytest.fixture
def inspect(capsys):
    def run(path, status=0):
        assert _cli.main(["inspect", str(path)]) == status
        return re.sub(" +", " ", "".join(capsys.readouterr())).splitlines()

    return run


def test_a_checkpoint(inspect):
    lines = inspect(DATA / "saved" / "paddle-2.6.2" / "checkpoint4.pdparams")
    assert lines[1:7] == [
        "3 tensors, 14 elements, 76 bytes",
        " model/w float32 [2, 3]",
        " list/0 bfloat16 [2]",
        " array int64 [2, 3]",
        "other values",
        " epoch 3",
    ]


@pytest.mark.parametrize("name", ["2.6.2/net", "2.6.2/net.pdmodel", "3.3.1/net.json", "3.3.1/net.pdiparams"])
def test_an_export(inspect, name):
    lines = inspect(DATA / "exported" / f"paddle-{name}")
    assert lines[1:4] == ["inputs", " image float32 [-1, 2, 4, 4]", "outputs"]
    assert {" conv2d 1", " while 1", "Sampan has all of these ops", "weights: 8 tensors, 95 elements, 380 bytes"} < {
        *lines
    }
    assert (" conv2d_0.w_0 float32 [3, 2, 3, 3]" in lines) == name.endswith(".pdiparams")


def test_tensors_without_a_pickle(inspect, tmp_path):
    paddle.save({"w": paddle.ones([2])}, tmp_path / "w", safetensors=True)
    assert inspect(tmp_path / "w")[2:] == [" w float32 [2]"]
    shutil.copy(DATA / "exported" / "paddle-2.6.2" / "linear.pdiparams", tmp_path)
    assert inspect(tmp_path / "linear.pdiparams")[2:] == [" 0 float32 [2]", " 1 float32 [3, 2]"]


def test_missing_ops_are_listed_and_names_stay_text(inspect, tmp_path):
    desc = program_desc.decode((DATA / "exported" / "paddle-2.6.2" / "linear.pdmodel").read_bytes())
    desc.blocks[0].ops[1].type, desc.blocks[0].ops[2].type = "mystery", "\x1b[2J\n"
    (tmp_path / "m.pdmodel").write_bytes(program_desc.encode(desc))
    lines = inspect(tmp_path / "m.pdmodel")
    assert lines[-4:-1] == ["ops that Sampan lacks", r" \x1b[2J\n 1", " mystery 1"]
    assert "m.pdiparams does not exist" in lines[-1]
    paddle.save({"\x9b\r\u202e权重": paddle.ones([1]), "note": "\x07"}, tmp_path / "odd")
    assert inspect(tmp_path / "odd")[2:] == [r" \x9b\r\u202e权重 float32 [1]", "other values", r" note '\x07'"]


def test_lists_that_hold_each_other_are_shown_once(inspect, tmp_path):
    nest = [None]
    for _ in range(100):
        nest = [nest, nest]
    (tmp_path / "f").write_bytes(pickle.dumps(nest))
    assert len(inspect(tmp_path / "f")) < 30


def test_a_file_that_does_not_load_gives_one_line(inspect, tmp_path):
    (tmp_path / "f").write_bytes(b"cos\nsystem\n.")
    (line,) = inspect(tmp_path / "f", 1)
    assert "'os.system'" in line
    assert inspect(tmp_path / "none", 1) == [f"sampan inspect: cannot load {tmp_path / 'none'}: it does not exist."]


def test_ops_on_sequences_are_credited_to_fluid(inspect, tmp_path):
    desc = program_desc.decode((DATA / "exported" / "paddle-2.6.2" / "linear.pdmodel").read_bytes())
    desc.blocks[0].ops[1].type = "sequence_pool"
    (tmp_path / "m.pdmodel").write_bytes(program_desc.encode(desc))
    assert inspect(tmp_path / "m.pdmodel")[-3:-1] == ["ops that only paddle.fluid loads", " sequence_pool 1"]
