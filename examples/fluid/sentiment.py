"""Sentiment analysis with stacked LSTMs on LoD tensors, written for Paddle 1.x. The reviews are made up here.

sampan run examples/fluid/sentiment.py [FOLDER]
"""

import sys
import tempfile

import numpy as np

import paddle
import paddle.fluid as fluid

BATCH, WORDS = 32, 5000
WIDTH = 4 * 125  # with a multiple of 8 units, Paddle 1.8.5's own gradient is wrong, so there is none to compare with


def samples(count, seed):
    """Reviews of 10 to 150 words. A fifth of them are among the 20 kind words, or among the 20 harsh ones."""

    def reader():
        numbers = np.random.RandomState(seed)
        for _ in range(count):
            label, length = numbers.randint(2), numbers.randint(10, 151)
            loaded, plain = numbers.randint(20, size=length) + 20 * label, numbers.randint(40, WORDS, length)
            yield np.where(numbers.rand(length) < 0.2, loaded, plain).tolist(), label

    return reader


def network():
    words = fluid.layers.data(name="words", shape=[1], dtype="int64", lod_level=1)
    label = fluid.layers.data(name="label", shape=[1], dtype="int64")
    layer = [fluid.layers.embedding(input=words, size=[WORDS, 128], is_sparse=True)]
    for depth in range(3):
        mixed = fluid.layers.fc(input=layer, size=WIDTH)
        hidden, _ = fluid.layers.dynamic_lstm(input=mixed, size=WIDTH, is_reverse=depth == 1)
        layer = [mixed, hidden]
    pooled = [fluid.layers.sequence_pool(input=each, pool_type="max") for each in layer]
    prediction = fluid.layers.fc(input=pooled, size=2, act="softmax")
    loss = fluid.layers.mean(fluid.layers.cross_entropy(input=prediction, label=label))
    fluid.optimizer.Adagrad(learning_rate=0.002).minimize(loss)
    return [words, label], loss, prediction


def main(folder, steps=60):
    inputs, loss, prediction = network()
    place = fluid.CPUPlace()
    exe, feeder = fluid.Executor(place), fluid.DataFeeder(feed_list=inputs, place=place)
    exe.run(fluid.default_startup_program())
    for step, batch in enumerate(paddle.batch(samples(steps * BATCH, 0), BATCH)()):
        (value,) = exe.run(feed=feeder.feed(batch), fetch_list=[loss])
        if step % 10 == 0:
            print(f"step {step}: loss {value[0]:.4f}")
    fluid.io.save_inference_model(folder, ["words"], [prediction], exe)

    with fluid.scope_guard(fluid.core.Scope()):
        program, feeds, fetches = fluid.io.load_inference_model(folder, exe)
        reviews, labels = zip(*samples(100, 1)())
        words = fluid.create_lod_tensor(list(reviews), [[len(review) for review in reviews]], place)
        (chances,) = exe.run(program, feed={feeds[0]: words}, fetch_list=fetches)
    accuracy = np.mean(chances.argmax(1) == labels)
    print(f"accuracy of the reloaded model: {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1] if sys.argv[1:] else temporary)
