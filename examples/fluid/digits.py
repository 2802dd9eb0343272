"""Digit recognition with a small convolutional network, written for Paddle 1.x. The digits are drawn here.

sampan run examples/fluid/digits.py [FOLDER]
"""

import sys
import tempfile

import numpy as np

import paddle
import paddle.fluid as fluid

BATCH = 64
# The strokes of a seven-segment display, as rows and columns, and those that each digit lights.
STROKES = {
    "a": (0, 2, 0, 10), "b": (0, 9, 8, 10), "c": (7, 16, 8, 10), "d": (14, 16, 0, 10), "e": (7, 16, 0, 2),
    "f": (0, 9, 0, 2), "g": (7, 9, 0, 10),
}  # fmt: skip
DIGITS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


def samples(count, seed):
    def reader():
        numbers = np.random.RandomState(seed)
        for _ in range(count):
            digit, top, left = numbers.randint(10), numbers.randint(3, 9), numbers.randint(5, 13)
            image = numbers.normal(0, 0.3, (1, 28, 28)).astype("float32")
            for first, last, start, end in map(STROKES.get, DIGITS[digit]):
                image[0, top + first : top + last, left + start : left + end] = 1
            yield image, digit

    return reader


def network():
    image = fluid.layers.data(name="image", shape=[1, 28, 28], dtype="float32")
    label = fluid.layers.data(name="label", shape=[1], dtype="int64")
    hidden = fluid.nets.simple_img_conv_pool(image, 20, filter_size=5, pool_size=2, pool_stride=2, act="relu")
    hidden = fluid.layers.batch_norm(hidden)
    hidden = fluid.nets.simple_img_conv_pool(hidden, 50, filter_size=5, pool_size=2, pool_stride=2, act="relu")
    prediction = fluid.layers.fc(input=hidden, size=10, act="softmax")
    loss = fluid.layers.mean(fluid.layers.cross_entropy(input=prediction, label=label))
    fluid.optimizer.Adam(learning_rate=0.001).minimize(loss)
    return [image, label], loss, prediction


def main(folder, steps=100):
    inputs, loss, prediction = network()
    place = fluid.CPUPlace()
    exe, feeder = fluid.Executor(place), fluid.DataFeeder(feed_list=inputs, place=place)
    exe.run(fluid.default_startup_program())
    for step, batch in enumerate(paddle.batch(samples(steps * BATCH, 0), BATCH)()):
        (value,) = exe.run(feed=feeder.feed(batch), fetch_list=[loss])
        if step % 20 == 0:
            print(f"step {step}: loss {value[0]:.4f}")
    fluid.io.save_inference_model(folder, ["image"], [prediction], exe)

    with fluid.scope_guard(fluid.core.Scope()):
        program, feeds, fetches = fluid.io.load_inference_model(folder, exe)
        images, digits = zip(*samples(200, 1)())
        (chances,) = exe.run(program, feed={feeds[0]: np.array(images)}, fetch_list=fetches)
    accuracy = np.mean(chances.argmax(1) == digits)
    print(f"accuracy of the reloaded model: {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1] if sys.argv[1:] else temporary)
