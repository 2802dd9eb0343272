"""A model with most sequence ops. Run on PaddlePaddle 1.8.5, this writes recorded/sequence_model and its results."""

import numpy as np

from paddle import fluid

LENGTHS = [3, 1, 4]


def feed():
    ids = np.arange(sum(LENGTHS), dtype="int64").reshape(-1, 1) % 5
    return {"ids": fluid.create_lod_tensor(ids, [LENGTHS], fluid.CPUPlace())}


def build():
    layers, attr = fluid.layers, fluid.ParamAttr(name="crfw")
    words = layers.embedding(fluid.data("ids", [-1, 1], "int64", 1), [5, 4])
    hidden = layers.dynamic_lstm(layers.fc(layers.sequence_conv(words, 3, act="tanh"), 8), 8, is_reverse=True)[0]
    hidden = layers.dynamic_lstmp(layers.fc([hidden, layers.row_conv(words, 1)], 8), 8, 3)[0]
    hidden = layers.dynamic_gru(layers.fc(layers.sequence_reverse(hidden), 9) * 20, 3)
    pooled = layers.sequence_pool(hidden, "max")
    padded, lengths = layers.sequence_pad(
        hidden + layers.sequence_expand_as(pooled, words), layers.zeros([1], "float32")
    )
    again = layers.sequence_concat([layers.sequence_unpad(padded, lengths), hidden])
    layers.create_parameter([5, 3], "float32", attr=attr)
    return [pooled, layers.sequence_softmax(layers.fc(again, 1)), layers.crf_decoding(hidden * 20, attr)]


if __name__ == "__main__":
    from snippets import HERE

    folder, results, executor = HERE / "recorded" / "sequence_model", build(), fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    found = executor.run(feed=feed(), fetch_list=results, return_numpy=False)
    fluid.io.save_inference_model(str(folder), ["ids"], results, executor, params_filename="weights")
    stored = fluid.proto.framework_pb2.ProgramDesc.FromString((folder / "__model__").read_bytes())
    for op in stored.blocks[0].ops:
        for attr in [attr for attr in op.attrs if attr.name == "op_callstack"]:  # the paths of whoever ran this
            op.attrs.remove(attr)
    (folder / "__model__").write_bytes(stored.SerializeToString())
    np.savez(folder / "results.npz", *map(np.array, found))
