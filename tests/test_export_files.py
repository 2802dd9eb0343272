"""An export's files: stored ones, interrupted saves, and wrong files in their place."""

import errno
import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import sampan as paddle
from paddle_scripts import DATA, load_script
from sampan import inference, static
from sampan._formats import exports, program_desc

script = load_script("make_exports.py")
EXPORTED = DATA / "exported"
OLD, NEW = EXPORTED / "paddle-2.6.2", EXPORTED / "paddle-3.3.1"


def predict(program, value):
    predictor = inference.create_predictor(inference.Config(str(program), str(program.with_suffix(".pdiparams"))))
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(value)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


@pytest.mark.parametrize(
    "program",
    [path for path in sorted(EXPORTED.glob("*/*")) if path.suffix in exports.PROGRAM_SUFFIXES],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_stored_exports_give_their_values(program):
    expected = json.loads(program.with_name("expected.txt").read_text())[program.stem]
    cases = zip(script.IMAGES, expected) if program.stem == "net" else [(script.ROWS, expected)]
    for value, output in cases:
        np.testing.assert_allclose(predict(program, value), output, rtol=1e-4)


def write(prefix, value):
    """The linear model, with every weight set to `value`."""
    weights = [np.full(shape, value, "float32") for shape in ([2], [3, 2])]
    exports.write(str(prefix), (OLD / "linear.pdmodel").read_bytes(), (NEW / "linear.json").read_bytes(), weights, {})


def bias(folder, program):
    """The weights' value, as the loader of one program file sees it."""
    return paddle.load(folder, model_filename=program, params_filename="m.pdiparams")["linear_0.b_0"][0]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("synced", range(4))
def test_a_full_disk_leaves_the_whole_of_the_old_export(tmp_path, monkeypatch, synced):
    write(tmp_path / "m", 1)
    before, calls = contents(tmp_path), iter(range(10))

    def sync(descriptor):
        if next(calls) == synced:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match=r"No space.*m\.(pd|json)"):
        write(tmp_path / "m", 2)
    assert contents(tmp_path) == before


KILLED = """
import os, sys
from sampan._formats import exports
import numpy as np
renames, replace = int(sys.argv[1]), os.replace
def replace_or_die(*paths):
    global renames
    (renames := renames - 1) >= 0 or os._exit(9)
    replace(*paths)
os.replace = replace_or_die
programs = [open(path, "rb").read() for path in sys.argv[3:]]
exports.write(sys.argv[2], *programs, [np.full(shape, 2, "float32") for shape in ([2], [3, 2])], {})
"""


@pytest.mark.parametrize(
    ("renames", "outcomes"), [(0, [1, 1]), (1, [None, 1]), (2, [None, None]), (3, [None, None]), (4, [2, 2])]
)
def test_a_killed_save_is_old_new_or_noticed(tmp_path, renames, outcomes):
    write(tmp_path / "m", 1)
    for name, origin in (("m.pdmodel", OLD / "linear.pdmodel"), ("m.json", NEW / "linear.json")):
        shutil.copyfile(origin, tmp_path / name)  # the old export is Paddle's, with no seal
    arguments = [renames, tmp_path / "m", OLD / "linear.pdmodel", NEW / "linear.json"]
    status = subprocess.run([sys.executable, "-c", KILLED, *map(str, arguments)], check=False).returncode
    assert status == (9 if renames < 4 else 0)
    for program, outcome in zip(("m.json", "m.pdmodel"), outcomes):
        if outcome is None:
            with pytest.raises(ValueError, match=r"m\.pdiparams.*different saves"):
                bias(tmp_path, program)
        else:
            assert bias(tmp_path, program) == outcome


LOADERS = {
    "paddle.load": lambda prefix: paddle.load(prefix),
    "jit.load": lambda prefix: paddle.jit.load(prefix),
    "load_inference_model": lambda prefix: static.load_inference_model(prefix, None),
    "predictor": lambda prefix: inference.create_predictor(
        inference.Config(f"{prefix}.pdmodel", f"{prefix}.pdiparams")
    ),
}


@pytest.fixture(params=LOADERS)
def load(request):
    with static.scope_guard(static.Scope()):
        yield lambda prefix: LOADERS[request.param](str(prefix))


def test_weights_can_be_replaced_on_purpose(load, tmp_path, monkeypatch):
    write(tmp_path / "m", 1)
    write(tmp_path / "other", 2)
    shutil.copyfile(tmp_path / "other.pdiparams", tmp_path / "m.pdiparams")
    with pytest.raises(ValueError, match="SAMPAN_MIXED_EXPORTS=1"):
        load(tmp_path / "m")
    monkeypatch.setenv("SAMPAN_MIXED_EXPORTS", "1")
    load(tmp_path / "m")


def test_a_seal_binds_only_its_own_program_and_prefix(tmp_path):
    write(tmp_path / "m", 1)
    write(tmp_path / "other", 2)
    assert bias(tmp_path, "other.pdmodel") == bias(tmp_path, "other.json") == 1
    edited = (tmp_path / "other.json").read_bytes().replace(b'"rows"', b'"data"')  # by a tool that keeps the seal
    (tmp_path / "m.json").write_bytes(edited)
    assert bias(tmp_path, "m.json") == 1


def test_files_of_an_earlier_export_go(tmp_path):
    write(tmp_path / "m", 1)
    exports.write(str(tmp_path / "m"), program_desc.encode(program_desc.ProgramDesc()), None, None)
    assert os.listdir(tmp_path) == ["m.pdmodel"]


WRONG = {
    "empty": lambda sound: b"",
    "truncated": lambda sound: sound[: len(sound) // 2],
    "git lfs pull": lambda sound: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "HTML": lambda sound: b"\n<!DOCTYPE html><html>Not found</html>",
    "PyTorch": lambda sound: b"PK\x03\x04" + bytes(60),
    "paddle.load": lambda sound: pickle.dumps({}, 4),
    "JSON": lambda sound: b'{"error": "Forbidden"}',
}


@pytest.mark.parametrize("suffix", [".pdmodel", ".pdiparams"])
def test_every_loader_names_a_wrong_file_and_the_cause(load, tmp_path, suffix):
    write(tmp_path / "m", 1)
    sound = (path := tmp_path / f"m{suffix}").read_bytes()
    for cause, spoil in WRONG.items():
        path.write_bytes(spoil(sound))
        with pytest.raises(ValueError, match=f"{re.escape(str(path))}: .*{cause}"):
            load(tmp_path / "m")


def test_files_in_each_others_place(load, tmp_path):
    write(tmp_path / "m", 1)
    shutil.copyfile(OLD / "net.pdiparams", tmp_path / "m.pdiparams")
    with pytest.raises(ValueError, match=r"m\.pdiparams.*another model"):
        load(tmp_path / "m")
    shutil.copyfile(OLD / "net.pdmodel", tmp_path / "m.pdiparams")
    with pytest.raises(ValueError, match=r"m\.pdiparams.*an exported program"):
        load(tmp_path / "m")
    shutil.copyfile(OLD / "net.pdiparams", tmp_path / "m.pdmodel")
    with pytest.raises(ValueError, match=r"m\.pdmodel.*binary tensors"):
        load(tmp_path / "m")


def test_a_variables_name_cannot_lead_out_of_its_folder(tmp_path):
    desc = program_desc.ProgramDesc(
        [program_desc.BlockDesc(vars=[program_desc.VarDesc("../w", 5, [1], persistable=True)])]
    )
    (folder := tmp_path / "model").mkdir()
    (folder / "__model__").write_bytes(program_desc.encode(desc))
    paddle.save(paddle.ones([1]), tmp_path / "w", use_binary_format=True)
    with pytest.raises(ValueError, match="cannot be the name of a file"):
        paddle.load(folder)
