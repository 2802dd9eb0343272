"""What the snippets cannot show about sequences: kernels, shared plans, files, bad input, and where 1.8.5 is wrong."""

import numpy as np
import pytest

import sampan as paddle
from fluid import sequence_model
from fluid.snippets import HERE, fresh_programs
from ops.harness import assert_alike, running
from sampan import fluid
from sampan._formats import program_desc
from sampan.base._stretch import Stretch
from sampan.fluid import _slack
from sampan.fluid import layers as L

LENGTHS = [5, 0, 9, 1, 3, 3, 7, 2, 1, 6]


@pytest.fixture(autouse=True)
def in_fresh_programs():
    paddle.seed(0)
    with running("reference"), fresh_programs():
        yield
    paddle.disable_static()


def sequences(width, lengths=LENGTHS, dtype="float32"):
    numbers, shape = np.random.default_rng(sum(lengths)), (sum(lengths), width)
    values = numbers.integers(3, size=shape) if dtype == "int64" else numbers.standard_normal(shape)
    return fluid.create_lod_tensor(values.astype(dtype), [lengths], fluid.CPUPlace())


def rows(width, name="x", dtype="float32", level=1):
    x = fluid.data(name, [-1, width], dtype, level)
    x.stop_gradient = dtype == "int64"
    return x


def started():
    (executor := fluid.Executor()).run(fluid.default_startup_program())
    return executor


def with_gradients(loss, *others):
    return [loss, *others, *[gradient for _, gradient in fluid.backward.append_backward(loss)]]


def test_kernels_agree_with_the_reference_on_any_number_of_threads():
    x, tags, attr = rows(4 * 19), rows(1, "tags", "int64"), fluid.ParamAttr("crfw")
    first = L.fc(L.sequence_pool(x, "max"), 19)
    hidden, cells = L.dynamic_lstmp(x, 4 * 19, 57, c_0=first, is_reverse=True, cell_clip=1.0)
    scores = L.dynamic_gru(hidden, 19, h_0=first) + cells
    loss = L.mean(L.linear_chain_crf(scores, tags, attr))
    fetches = [*with_gradients(loss, L.crf_decoding(scores, attr)), "x@GRAD"]
    feed = {"x": sequences(4 * 19), "tags": sequences(1, dtype="int64")}
    expected, found = started().run(feed=feed, fetch_list=fetches), []
    for count in (1, 3):
        with running("generated", threads=count, guard="end"):
            found.append(fluid.Executor().run(feed=feed, fetch_list=fetches))
    for one, three, wanted in zip(*found, expected, strict=True):
        np.testing.assert_allclose(one, wanted, rtol=1e-3, atol=2e-5)
        np.testing.assert_array_equal(one, three)


def test_a_unit_takes_its_activations():
    x, hidden = fluid.data("x", [1, 3]), fluid.data("h", [1, 1])
    attr = fluid.ParamAttr(initializer=fluid.initializer.Constant(1))
    new = L.gru_unit(x, hidden, 3, attr, False, "relu", "identity")[0]
    (found,) = started().run(feed={"x": [[1, 2, 3]], "h": [[2]]}, fetch_list=[new])
    assert found.item() == 2 + 3 * (3 + 4 * 2 - 2)


def test_a_chain_takes_scores_that_would_overflow():
    scores, tags = rows(3), rows(1, "tags", "int64")
    loss = L.linear_chain_crf(scores, tags, fluid.ParamAttr(initializer=fluid.initializer.Constant(200)))
    feed = {"x": fluid.create_lod_tensor(np.full((50, 3), 500, "f"), [[50]], None), "tags": sequences(1, [50], "int64")}
    np.testing.assert_allclose(started().run(feed=feed, fetch_list=[loss])[0], [[50 * np.log(3)]], rtol=1e-3)


def test_the_dense_lstm_is_the_layer_of_3_x_with_its_weights_in_a_row():
    with fluid.dygraph.guard():
        layer, x, states = (
            paddle.nn.LSTM(2, 3, 2, "bidirect", time_major=True),
            paddle.randn([4, 5, 2]),
            paddle.randn([2, 4, 5, 3]),
        )
        parts = [
            p.numpy().ravel() for kind in ("weight", "bias") for name, p in layer.named_parameters() if kind in name
        ]
        start = fluid.initializer.NumpyArrayInitializer(np.concatenate(parts))
        found = L.lstm(x, *states, 4, 3, 2, is_bidirec=True, default_initializer=start)
        out, lasts = layer(x, tuple(states))
        for ours, theirs in zip(found, (out, *lasts), strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6)


# Slack


def per_token(words, tags):
    hidden = L.layer_norm(L.embedding(words, [3, 6], padding_idx=0, is_sparse=True))
    chances = L.fc(L.dynamic_gru(L.dropout(hidden, 0.0), 2), 3, act="softmax")
    return L.mean(L.cross_entropy(chances, tags)), chances


def with_logits(words, tags):
    logits = L.fc(fluid.embedding(words, [3, 4]), 3)
    costs = L.softmax_with_cross_entropy(logits, tags)
    return L.reduce_sum(costs) * L.mean(costs) + L.reduce_mean(costs, 0), L.argmax(logits, 1)


def with_accuracy(words, tags):
    chances = L.fc(L.embedding(words, [3, 4]), 3, act="softmax")
    return L.mean(L.cross_entropy(chances, tags)), L.accuracy(chances, tags)


def with_attention(words, tags):
    hidden = L.sequence_conv(L.embedding(words, [3, 4]), 4)
    query = L.sequence_expand_as(L.sequence_last_step(hidden), hidden)
    weights = L.sequence_softmax(L.reduce_sum(hidden * query, 1, keep_dim=True))
    return L.mean(L.square(L.sequence_pool(L.elementwise_mul(hidden, weights, axis=0), "sqrt"))), weights


def stepwise(words, tags):
    vectors, rnn = L.embedding(words, [3, 4]), L.DynamicRNN()
    with rnn.block():
        word, old = rnn.step_input(vectors), rnn.memory(shape=[3])
        rnn.update_memory(old, new := L.fc([word, old], 3, act="softmax"))
        rnn.output(new)
    return L.mean(L.cross_entropy(rnn(), tags)), rnn()


def across_rows(mix):
    def model(words, tags):
        mixed = mix(L.embedding(words, [3, 4]))
        return L.mean(L.square(mixed)), mixed

    return model


ROW_WISE = [per_token, with_logits, with_accuracy, with_attention]
MIXING = [
    L.batch_norm, lambda x: L.softmax(x, axis=0), lambda x: L.cumsum(x, 0), lambda x: L.reverse(x, 0),
    lambda x: L.reduce_max(x, 0), lambda x: L.matmul(x, x, transpose_x=True), lambda x: L.reshape(x, [-1, 2]),
    lambda x: x * L.cast(L.shape(x)[0], "float32"), lambda x: x[1:], lambda x: x - L.reduce_mean(x, 0),
]  # fmt: skip


def tagged(lengths):
    return {"words": sequences(1, lengths, "int64"), "tags": sequences(1, lengths[::-1], "int64")}


@pytest.mark.parametrize("model", [*ROW_WISE, stepwise, *map(across_rows, MIXING)])
def test_slack_changes_no_result(model, monkeypatch):
    fetches = with_gradients(*model(rows(1, "words", "int64"), rows(1, "tags", "int64")))
    found = started().run(feed=tagged([3, 1, 3]), fetch_list=fetches)
    monkeypatch.setattr(_slack, "room_for", lambda count: count)
    for ours, exact in zip(found, fluid.Executor().run(feed=tagged([3, 1, 3]), fetch_list=fetches), strict=True):
        assert_alike(ours, exact, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("model", ROW_WISE)
def test_batches_of_other_lengths_share_a_plan(model, monkeypatch):
    loss, other = model(rows(1, "words", "int64"), rows(1, "tags", "int64"))
    fluid.optimizer.Adam().minimize(loss)
    (executor := started()).run(feed=tagged([3, 1, 3]), fetch_list=[loss, other])
    monkeypatch.setattr(Stretch, "_compile", lambda *_: pytest.fail("planned again"))
    for lengths in ([1, 1, 1], [6, 2, 6], [4, 8, 4]):
        assert np.isfinite(executor.run(feed=tagged(lengths), fetch_list=[loss, other])[0]).all()


def test_unpadded_sequences_share_a_plan_too(monkeypatch):
    x, lengths = fluid.data("x", [-1, 5, 2]), fluid.data("lengths", [-1], "int64")
    x.stop_gradient = False
    squares = L.square(L.sequence_unpad(x, lengths))
    fetches = [squares, *fluid.gradients(L.mean(squares), x)]
    values, executor = np.arange(20, dtype="f").reshape(2, 5, 2), started()
    for counts in ([2, 3], [5, 1]):
        found, gradient = executor.run(feed={"x": values, "lengths": np.array(counts)}, fetch_list=fetches)
        real = np.arange(5) < np.array(counts)[:, None]
        np.testing.assert_array_equal(found, values[real] ** 2)
        np.testing.assert_allclose(gradient, values * real[..., None] / sum(counts), rtol=1e-6)
        monkeypatch.setattr(Stretch, "_compile", lambda *_: pytest.fail("planned again"))


def test_room_is_never_much():
    assert all(count <= _slack.room_for(count) <= max(count * 1.25, count + 15) for count in range(40000))


# Feeding and fetching


def test_an_input_declared_without_levels_may_be_fed_some():
    x, other = rows(2, level=0), rows(2, "y", level=0)
    feed = {"x": sequences(2, [2, 1]), "y": sequences(2, [1, 3])}
    pooled, doubled = started().run(feed=feed, fetch_list=[L.sequence_last_step(x + 1), other * 2], return_numpy=False)
    np.testing.assert_array_equal(pooled, np.array(feed["x"])[1:] + 1)
    assert doubled.lod() == [[0, 1, 4]]


def test_an_array_serves_where_no_op_needs_its_sequences():
    (found,) = started().run(feed={"x": np.ones((3, 2), "f")}, fetch_list=[rows(2) * 2], return_numpy=False)
    assert (found.shape(), found.lod()) == ([3, 2], [])


def test_sequences_that_are_all_empty():
    pooled = L.sequence_pool(L.dynamic_gru(rows(6), 2), "max", pad_value=7)
    assert started().run(feed={"x": sequences(6, [0, 0])}, fetch_list=[pooled])[0].tolist() == [[7, 7]] * 2


def ids(*values):
    return L.assign(np.array(values, "int64"))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda x: L.sequence_pool(x, "median"), "pool_type must be one of"),
        (lambda x: L.sequence_pool(L.transpose(x, [1, 0]), "sum"), "holds no sequences"),
        (lambda x: L.sequence_pool(L.reshape(x, [-1, 2]), "sum"), "do not divide 15 rows"),
        (lambda x: L.sequence_softmax(x), "one number for each row"),
        (lambda x: L.sequence_conv(x, 2, filter_stride=2), "filter_stride must be 1"),
        (lambda x: L.sequence_pad(x, L.zeros([1], "float32"), 2)[0], "maxlen is 2, but a sequence has 3"),
        (lambda x: L.sequence_pad(x, L.zeros([4], "float32"))[0], "pad_value must be one number or one row"),
        (lambda x: L.sequence_unpad(x, ids(1, 2, 3, 4, 7)), "5 lengths from 0 to 6"),
        (lambda x: L.sequence_slice(x, ids(1, 1), ids(2, 1)), "do not fit the lengths"),
        (lambda x: L.sequence_expand(L.ones([3, 1], "float32"), x), "x has 3 sequences, or rows, but y has 2"),
        (lambda x: L.sequence_expand(x, x, ref_level=1), "ref_level must be one of"),
        (lambda x: L.sequence_expand_as(L.ones([3, 1], "float32"), x), "2 sequences, but an operand has 3"),
        (lambda x: L.sequence_reshape(x, 4), "new_dim=4 must divide"),
        (lambda x: L.lod_reset(x, target_lod=[0, 4, 2, 5]), "do not divide 5 rows"),
        (lambda x: L.dynamic_gru(x, 3), r"input must be .*\[-1, 9\]"),
        (lambda x: L.dynamic_gru(x, 2, h_0=L.ones([3, 2], "float32")), "2 sequences, but an operand has 3"),
        (lambda x: L.dynamic_gru(x, 2, gate_activation="gelu"), "'gelu' is not one of"),
        (lambda x: L.linear_chain_crf(x, ids(0, 1, 2, 3, 6)), "label"),
        (lambda x: L.chunk_eval(ids(0, 1, 2, 3, 9), L.argmax(x, 1), "IOB", 3)[0], "each label must be from 0 to 6"),
    ],
)
def test_bad_input_is_refused(layer, message):
    with pytest.raises((ValueError, IndexError), match=message):
        result = layer(rows(6))
        started().run(feed={"x": sequences(6, [2, 3])}, fetch_list=[result])


def test_bad_feeds_are_refused():
    pooled, executor = L.sequence_pool(rows(2), "sum"), started()
    with pytest.raises(ValueError, match=r"(?s)test_fluid_sequences.py.*fed no sequences"):
        executor.run(feed={"x": np.ones((3, 2), "f")}, fetch_list=[pooled])
    (stale := sequences(2, [2, 1])).set(np.ones((4, 2), "f"))
    with pytest.raises(ValueError, match="which its LoD does not divide"):
        executor.run(feed={"x": stale}, fetch_list=[pooled])
    with pytest.raises(ValueError, match="have 3 rows in all, but the tensor has 4"):
        stale.set_lod([[0, 3]])
    with pytest.raises(TypeError, match=r"as in \[\[2, 3\]\]"):
        stale.set_recursive_sequence_lengths([1, 3])
    with fluid.dygraph.guard(), pytest.raises(AssertionError, match="does not work in dygraph"):
        L.sequence_pool(paddle.ones([2, 2]), "sum")


# Files


def attending_by_steps(words):
    vectors, rnn = L.embedding(words, [3, 2]), L.DynamicRNN()
    with rnn.block():
        word, seen = rnn.step_input(vectors), rnn.static_input(vectors)
        rnn.output(L.sequence_pool(L.sequence_expand(word, seen) * seen, "sum"))
    return rnn()


def assert_gives_the_recorded_results(folder):
    with fluid.scope_guard(fluid.Scope()):
        program, names, fetches = fluid.io.load_inference_model(folder, executor := fluid.Executor(), None, "weights")
        found = executor.run(program, sequence_model.feed(), fetches, return_numpy=False)
    assert program.global_block().var(names[0]).lod_level == 1
    assert [each.recursive_sequence_lengths() for each in found] == [[], [[6, 2, 8]], [[3, 1, 4]]]
    with np.load(HERE / "recorded" / "sequence_model" / "results.npz") as expected:
        for ours, theirs in zip(found, expected.values(), strict=True):
            assert_alike(ours, theirs, rtol=1e-4, atol=1e-6)


def test_a_model_that_paddle_saved_loads_and_ours_is_the_same(tmp_path):
    assert_gives_the_recorded_results(theirs := HERE / "recorded" / "sequence_model")
    results, executor = sequence_model.build(), started()
    fluid.io.load_persistables(executor, theirs, filename="weights")
    fluid.io.save_inference_model(tmp_path, ["ids"], results, executor, params_filename="weights")
    assert_gives_the_recorded_results(tmp_path)
    assert b"lod_" not in (tmp_path / "__model__").read_bytes().lower()


@pytest.mark.parametrize(
    "model",
    [
        lambda words: L.sequence_pool(L.concat([vectors := L.embedding(words, [3, 2]), vectors * 2]), "max"),
        lambda words: L.sequence_pool(L.softmax(L.layer_norm(L.embedding(words, [3, 4], padding_idx=0))), "sum"),
        lambda words: L.sequence_softmax(L.fc(L.add_position_encoding(L.one_hot(words, 4), 1, 1), 1)),
        lambda words: L.ctc_greedy_decoder(L.fc(fluid.embedding(words, [3, 4]), 5), 0),
        lambda words: with_attention(words, None)[1],
        lambda words: stepwise(words, words)[1],
        attending_by_steps,
    ],
)
def test_an_export_finds_its_sequences_again(model, tmp_path):
    result, feed = model(rows(1, "words", "int64")), {"words": sequences(1, [3, 1, 4], "int64")}
    (expected,) = (executor := started()).run(feed=feed, fetch_list=[result], return_numpy=False)
    fluid.io.save_inference_model(tmp_path, ["words"], [result], executor)
    program, _, fetches = fluid.io.load_inference_model(tmp_path, executor)
    (found,) = executor.run(program, feed, fetches, return_numpy=False)
    assert_alike(found, expected, rtol=1e-5, atol=1e-6)
    assert found.lod() == expected.lod()


def test_an_export_that_loses_a_lod_says_so(tmp_path):
    at, x = L.zeros([1], "int64"), rows(2, "x")
    with pytest.warns(UserWarning, match="without their LoD"):
        fluid.io.save_inference_model(tmp_path, ["x"], [L.array_read(L.array_write(x, at), at)], started())


def test_an_export_that_needs_the_lod_of_fed_boxes_is_refused(tmp_path):
    pooled = L.roi_align(fluid.data("image", [2, 1, 4, 4]), rows(4, "boxes"))
    with pytest.raises(NotImplementedError, match="Call save_params"):
        fluid.io.save_inference_model(tmp_path, ["image", "boxes"], [pooled], started())
    assert not list(tmp_path.iterdir())


def test_an_export_of_warpctc_of_sequences_is_refused_in_fluids_words(tmp_path):
    loss = L.warpctc(rows(4), rows(1, "label", "int32"))
    with pytest.raises(NotImplementedError, match="as warpctc of sequences does"):
        fluid.io.save_inference_model(tmp_path, ["x", "label"], [loss], started())


def test_a_stored_op_takes_the_lod_of_its_boxes(tmp_path):
    """As in a file of 1.8.5's, where the feed has a level and the op has no counts."""
    image, boxes = fluid.data("image", [1, 1, 2, 2]), fluid.data("boxes", [None, 4])
    fluid.io.save_inference_model(tmp_path, ["image", "boxes"], [L.roi_pool(image, boxes)], executor := started())
    desc = program_desc.decode((tmp_path / "__model__").read_bytes())
    next(var for var in desc.blocks[0].vars if var.name == "boxes").lod_level = 1
    next(var for var in desc.blocks[0].vars if var.name == "image").shape = [-1, 1, 2, 2]
    del next(op for op in desc.blocks[0].ops if op.type == "roi_pool").inputs["RoisNum"]
    (tmp_path / "__model__").write_bytes(program_desc.encode(desc))
    program, _, fetches = fluid.io.load_inference_model(tmp_path, executor)
    whole = fluid.create_lod_tensor(np.array([[0, 0, 1, 1]] * 3, "float32"), [[1, 2]], fluid.CPUPlace())
    feed = {"image": np.arange(8, dtype="float32").reshape(2, 1, 2, 2), "boxes": whole}
    assert executor.run(program, feed, fetches)[0].ravel().tolist() == [3, 7, 7]


def test_the_old_predictor_takes_sequences():
    folder = HERE / "recorded" / "sequence_model"
    config = fluid.core.AnalysisConfig(str(folder / "__model__"), str(folder / "weights"))
    fed = sequence_model.feed()["ids"]
    found = fluid.core.create_paddle_predictor(config).run([fluid.core.PaddleTensor(np.array(fed), lod=fed.lod())])
    with np.load(folder / "results.npz") as expected:
        np.testing.assert_array_equal(found[2].as_ndarray(), expected["arr_2"])
    assert found[2].lod == fed.lod()
