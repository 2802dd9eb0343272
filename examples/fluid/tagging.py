"""Sequence labelling with a bidirectional GRU and a CRF, written for Paddle 1.x. The sentences are made up here.

sampan run examples/fluid/tagging.py [FOLDER]
"""

import sys
import tempfile

import numpy as np

import paddle
import paddle.fluid as fluid

BATCH, KINDS, WIDTH = 32, 8, 128
WORDS, OUTSIDE = 30 * (KINDS + 1), 2 * KINDS  # tag 2k begins a name of kind k, and 2k + 1 continues it


def samples(count, seed):
    """Names of one to three words among other words. Only a name's first word tells its kind."""

    def reader():
        numbers = np.random.RandomState(seed)
        for _ in range(count):
            words, tags = [], []
            for _ in range(numbers.randint(2, 13)):
                kind, more, plain = numbers.randint(KINDS), numbers.randint(3), numbers.randint(3)
                words += [30 * (kind + 1) + numbers.randint(30), *numbers.randint(15, size=more)]
                words += list(numbers.randint(15, 30, plain))
                tags += [2 * kind] + [2 * kind + 1] * more + [OUTSIDE] * plain
            yield words, tags

    return reader


def network():
    words = fluid.data(name="words", shape=[None, 1], dtype="int64", lod_level=1)
    tags = fluid.data(name="tags", shape=[None, 1], dtype="int64", lod_level=1)
    features = fluid.layers.embedding(input=words, size=[WORDS, WIDTH])
    for _ in range(2):
        ways = [
            fluid.layers.dynamic_gru(fluid.layers.fc(features, size=3 * WIDTH), size=WIDTH, is_reverse=reverse)
            for reverse in (False, True)
        ]
        features = fluid.layers.concat(ways, axis=1)
    emission = fluid.layers.fc(features, size=OUTSIDE + 1)
    cost = fluid.layers.linear_chain_crf(emission, tags, param_attr=fluid.ParamAttr(name="crfw", learning_rate=0.5))
    decoded = fluid.layers.crf_decoding(emission, param_attr=fluid.ParamAttr(name="crfw"))
    loss = fluid.layers.mean(cost)
    fluid.optimizer.Adam(learning_rate=0.003).minimize(loss)
    return [words, tags], loss, decoded


def main(folder, steps=80):
    inputs, loss, decoded = network()
    f1 = fluid.layers.chunk_eval(decoded, inputs[1], chunk_scheme="IOB", num_chunk_types=KINDS)[2]
    place = fluid.CPUPlace()
    exe, feeder = fluid.Executor(place), fluid.DataFeeder(feed_list=inputs, place=place)
    exe.run(fluid.default_startup_program())
    for step, batch in enumerate(paddle.batch(samples(steps * BATCH, 0), BATCH)()):
        value, score = exe.run(feed=feeder.feed(batch), fetch_list=[loss, f1])
        if step % 10 == 0:
            print(f"step {step}: loss {value[0]:.4f}, F1 {score[0]:.3f}")
    fluid.io.save_inference_model(folder, ["words"], [decoded], exe)

    with fluid.scope_guard(fluid.core.Scope()):
        program, feeds, fetches = fluid.io.load_inference_model(folder, exe)
        sentences, tags = zip(*samples(100, 1)())
        words = fluid.create_lod_tensor(list(sentences), [[len(sentence) for sentence in sentences]], place)
        (found,) = exe.run(program, feed={feeds[0]: words}, fetch_list=fetches, return_numpy=False)
    accuracy = np.mean(np.array(found)[:, 0] == np.concatenate(tags))
    print(f"the reloaded model gets {accuracy:.3f} of the tags of {len(found.lod()[0]) - 1} sentences right")
    return accuracy


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1] if sys.argv[1:] else temporary)
