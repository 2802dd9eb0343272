"""Word vectors from an n-gram model, written for Paddle 1.x. The text is made up here.

sampan run examples/fluid/word2vec.py [FOLDER]
"""

import sys
import tempfile

import numpy as np

import paddle
import paddle.fluid as fluid

BATCH, WORDS, CONTEXT = 100, 2000, 4


def samples(count, seed):
    """Runs of five words. Frequencies follow Zipf's law, and four times in five a word's usual successor follows it."""
    successors = np.random.RandomState(0).permutation(WORDS)

    def reader():
        numbers, words = np.random.RandomState(seed), []
        while len(words) < count + CONTEXT:
            usual = words and numbers.rand() < 0.8
            words.append(int(successors[words[-1]] if usual else numbers.zipf(1.5) % WORDS))
        for start in range(count):
            yield words[start : start + CONTEXT + 1]

    return reader


def network():
    words = [fluid.layers.data(name=f"word_{at}", shape=[1], dtype="int64") for at in range(CONTEXT + 1)]
    vectors = [
        fluid.layers.embedding(input=word, size=[WORDS, 32], is_sparse=True, param_attr="shared_w")
        for word in words[:-1]
    ]
    hidden = fluid.layers.fc(input=fluid.layers.concat(input=vectors, axis=1), size=256, act="tanh")
    prediction = fluid.layers.fc(input=hidden, size=WORDS, act="softmax")
    loss = fluid.layers.mean(fluid.layers.cross_entropy(input=prediction, label=words[-1]))
    fluid.optimizer.Adagrad(learning_rate=0.05, regularization=fluid.regularizer.L2Decay(1e-5)).minimize(loss)
    return words, loss, prediction


def main(folder, steps=200):
    inputs, loss, prediction = network()
    place = fluid.CPUPlace()
    exe, feeder = fluid.Executor(place), fluid.DataFeeder(feed_list=inputs, place=place)
    exe.run(fluid.default_startup_program())
    for step, batch in enumerate(paddle.batch(samples(steps * BATCH, 0), BATCH)()):
        (value,) = exe.run(feed=feeder.feed(batch), fetch_list=[loss])
        if step % 40 == 0:
            print(f"step {step}: loss {value[0]:.4f}")
    fluid.io.save_inference_model(folder, [word.name for word in inputs[:-1]], [prediction], exe)

    with fluid.scope_guard(fluid.core.Scope()):
        program, feeds, fetches = fluid.io.load_inference_model(folder, exe)
        runs = np.array(list(samples(500, 1)()), "int64")
        feed = {name: runs[:, at : at + 1] for at, name in enumerate(feeds)}
        (chances,) = exe.run(program, feed=feed, fetch_list=fetches)
    accuracy = np.mean(chances.argmax(1) == runs[:, -1])
    print(f"the reloaded model guesses {accuracy:.3f} of the next words")
    return accuracy


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1] if sys.argv[1:] else temporary)
