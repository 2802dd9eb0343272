"""static.save, static.load and their relatives."""

import json
import pickle

import numpy as np
import pytest

import sampan as paddle
from paddle_scripts import DATA, load_script
from sampan import static

script = load_script("make_exports.py")


@pytest.fixture
def loss(programs):
    loss = script.training_program()[2]
    static.Executor().run(programs[1])
    return loss


def scope_values(program):
    return {name: np.array(value).tolist() for name, value in program.state_dict().items()}


@pytest.mark.parametrize("release", sorted(folder.name for folder in (DATA / "exported").iterdir()))
def test_training_resumes_from_stored_checkpoints(programs, release):
    loss, folder = script.training_program()[2], DATA / "exported" / release
    static.load(programs[0], folder / "training")  # with no run of the startup program
    expected = json.loads((folder / "expected.txt").read_text())["later losses"]
    np.testing.assert_allclose(script.losses(loss, 3)[1:], expected, rtol=1e-5)


def test_the_files_hold_what_paddle_asks_for(programs, loss, tmp_path):
    script.losses(loss, 2)
    static.save(programs[0], tmp_path / "training")
    for name in ("training.pdparams", "training.pdopt"):
        ours, theirs = (pickle.loads((at / name).read_bytes()) for at in (tmp_path, DATA / "exported" / "paddle-3.3.1"))
        assert ours.keys() == theirs.keys()
        for key, array in theirs.items():
            assert (ours[key].shape, ours[key].dtype) == (array.shape, array.dtype)
            np.testing.assert_allclose(ours[key], array, rtol=1e-4)


@pytest.mark.parametrize("how", ["load", "state", "paddle.save", "folder", "one file", "bytes"])
def test_each_way_resumes_to_the_bit(programs, loss, tmp_path, how):
    main, executor, path = programs[0], static.Executor(), str(tmp_path / "saved")
    variables = list(filter(static.is_persistable, main.list_vars()))
    save, load = {
        "load": (lambda: static.save(main, path, 2), lambda _: static.load(main, path + ".pdparams", executor)),
        "state": (
            lambda: static.save(main, path),
            lambda _: static.set_program_state(main, static.load_program_state(path)),
        ),
        "paddle.save": (lambda: paddle.save(main.state_dict(), path), lambda _: main.set_state_dict(paddle.load(path))),
        "folder": (lambda: static.save_vars(executor, path), lambda _: static.load(main, path, executor)),
        "one file": (
            lambda: static.save_vars(executor, tmp_path, filename="saved"),
            lambda _: static.set_program_state(main, static.load_program_state(path, variables)),
        ),
        "bytes": (
            lambda: static.save_vars(executor, None, predicate=static.is_persistable),
            lambda data: static.load_vars(executor, None, vars=variables, filename=data),
        ),
    }[how]
    script.losses(loss, 2)
    saved = save()
    expected = script.losses(loss, 2)
    load(saved)
    assert script.losses(loss, 2) == expected


def test_a_constant_rate_is_restored_and_a_schedulers_is_stored_twice(programs, tmp_path):
    weight = static.create_parameter([2], "float32")
    constant, scheduled = paddle.optimizer.NAdam(0.5), paddle.optimizer.SGD(paddle.optimizer.lr.StepDecay(0.25, 1))
    constant.minimize(weight.sum())
    scheduled.minimize(static.create_parameter([3], "float32").sum())
    static.Executor().run(programs[1])
    static.save(programs[0], tmp_path / "m")
    assert paddle.load(tmp_path / "m.pdparams", return_numpy=True)["learning_rate_1"] == 0.25
    others = paddle.load(tmp_path / "m.pdopt", return_numpy=True)
    assert (others["learning_rate_0"], others["learning_rate_1"]) == (0.5, 0.25)
    assert others[f"{weight.name}_mu_product_0"].shape == (2,)
    constant.set_lr(1.0)
    static.load(programs[0], tmp_path / "m")
    assert constant.get_lr() == 0.5


@pytest.mark.parametrize(
    ("suffix", "change", "error", "message"),
    [
        (".pdparams", lambda state: {}, AssertionError, r"m\.pdparams lacks \['linear_0.w_0'"),
        (".pdopt", lambda state: None, AssertionError, r"m\.pdopt does not exist"),
        (".pdparams", lambda state: None, ValueError, r"m\.pdparams: it does not exist"),
        (".pdopt", lambda state: [1], ValueError, "holds a list"),
        (".pdopt", lambda state: {"f": print}, ValueError, "refused.*builtins.print"),
        (".pdopt", lambda state: state | {"linear_0.b_0_moment2_0": np.ones(5)}, RuntimeError, r"\[2\].*\[5\]"),
        (".pdopt", lambda state: state | {"linear_0.b_0_moment2_0": "no"}, RuntimeError, "not an array of numbers"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(programs, loss, tmp_path, suffix, change, error, message):
    static.save(programs[0], tmp_path / "m")
    script.losses(loss, 1)
    before, path = scope_values(programs[0]), tmp_path / f"m{suffix}"
    changed = change(pickle.loads(path.read_bytes()))
    path.unlink() if changed is None else path.write_bytes(pickle.dumps(changed))
    with pytest.raises(error, match=message):
        static.load(programs[0], tmp_path / "m")
    assert scope_values(programs[0]) == before


def test_set_program_state_copies_checks_and_warns(programs, loss):
    bias = np.ones(2, "float32")
    with pytest.warns(UserWarning, match="stranger"):
        static.set_program_state(programs[0], {"linear_0.b_0": bias, "stranger": bias})
    assert scope_values(programs[0])["linear_0.b_0"] == [1, 1]
    script.losses(loss, 1)
    assert bias.tolist() == [1, 1]
    for wrong, message in ((np.ones(2), "float64"), (np.ones(3, "float32"), "shape")):
        with pytest.raises(AssertionError, match=message):
            static.set_program_state(programs[0], {"linear_0.b_0": wrong})


@pytest.mark.parametrize("suffix", [".pdmodel", ".json"])
def test_the_program_is_saved_without_its_training_ops(programs, loss, tmp_path, suffix):
    static.save(programs[0], tmp_path / "m")
    paddle.save(programs[0].clone(for_test=True), tmp_path / f"alone{suffix}")
    assert (tmp_path / f"alone{suffix}").read_bytes() == (tmp_path / f"m{suffix}").read_bytes()
    program = paddle.load(tmp_path / f"m{suffix}")
    output = loss.name if suffix == ".pdmodel" else program.global_block().ops[-1].input("X")[0]
    (value,) = static.Executor().run(program, {"rows": script.ROWS}, [output])
    assert value.item() == pytest.approx(script.losses(loss, 1)[0])
    with pytest.raises(NotImplementedError, match="for_test"):
        paddle.save(programs[0], tmp_path / f"whole{suffix}")


def test_a_program_that_has_no_file_form_costs_no_checkpoint(programs, tmp_path):
    weight = static.create_parameter([2], "float32")
    static.py_func(np.negative, weight, programs[0].global_block().create_var(shape=[2], dtype="float32"))
    static.Executor().run(programs[1])
    with pytest.warns(UserWarning, match="the variables are saved, but the program is not.*py_func"):
        static.save(programs[0], tmp_path / "m")
    assert list(static.load_program_state(tmp_path / "m")) == [weight.name]


def test_nothing_is_saved_before_the_startup_program(programs, tmp_path):
    script.training_program()
    with pytest.raises(RuntimeError, match="startup"):
        static.save(programs[0], tmp_path / "m")
    with pytest.raises(RuntimeError, match="startup"):
        static.save_vars(None, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_model_passes_through_bytes(programs, tmp_path):
    folder = DATA / "exported" / "paddle-2.6.2"
    static.save_to_file(tmp_path / "copy", static.load_from_file(folder / "linear.pdiparams"))
    program = static.deserialize_program(static.load_from_file(folder / "linear.pdmodel"))
    static.deserialize_persistables(program, static.load_from_file(tmp_path / "copy"), None)
    assert scope_values(program) == {name: x.tolist() for name, x in paddle.load(folder / "linear").items()}
    with pytest.raises(RuntimeError, match="another model"):
        static.deserialize_persistables(program, static.load_from_file(folder / "net.pdiparams"), None)
    with pytest.raises(ValueError, match="bytes"):
        static.save_to_file(tmp_path / "copy", "text")
