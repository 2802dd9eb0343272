"""Writes the stored exports and Program checkpoints that the tests load: `python make_exports.py exported/NAME`.

Each folder in exported/ was written by the release that it is named after. Add one when a release changes what it
writes, and never rewrite one: users keep such files for years.
"""

import json
import sys
from pathlib import Path

import numpy as np

import paddle
from paddle import nn, static

IMAGES = [
    np.linspace(-1, 1, n * 2 * 4 * 4, dtype="float32").reshape(n, 2, 4, 4) * scale for n, scale in [(1, 1), (3, -4)]
]
ROWS = np.linspace(-1, 1, 12, dtype="float32").reshape(4, 3)


def weight(*shape):
    values = np.sin(np.arange(1, np.prod(shape) + 1) * shape[0]).reshape(shape).astype("float32")
    return paddle.ParamAttr(initializer=nn.initializer.Assign(values))


class Net(nn.Layer):
    """The two images take different branches, and different numbers of turns."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2D(2, 3, 3, weight_attr=weight(3, 2, 3, 3), bias_attr=weight(3))
        self.norm = nn.BatchNorm2D(3, weight_attr=weight(3))
        self.head = nn.Linear(12, 2, weight(12, 2), weight(2))

    def forward(self, image):
        scores = self.head(nn.functional.relu(self.norm(self.conv(image))).reshape([-1, 12]))
        if image.max() > 2:  # noqa: SIM108
            scores = scores * 3
        else:
            scores = scores + 1
        while scores.abs().max() > 0.1:
            scores = scores / 2
        return scores


def training_program():
    """In the default programs. Returns the input, the prediction and the loss."""
    rows = static.data("rows", [-1, 3])
    prediction = nn.Linear(3, 2, weight(3, 2), weight(2))(rows).tanh()
    loss = (prediction * prediction).mean()
    paddle.optimizer.Adam(0.1).minimize(loss)
    return rows, prediction, loss


def losses(loss, steps):
    return [static.Executor().run(feed={"rows": ROWS}, fetch_list=[loss])[0].item() for _ in range(steps)]


def drop_call_stacks(path):
    """Paddle 2.6.2 notes in each op where its Python source lies."""
    program = static.Program.parse_from_string(path.read_bytes())
    for op in (op for block in program.blocks for op in block.ops):
        op.desc.remove_attr("op_callstack")
    path.write_bytes(program.desc.serialize_to_string())


def write(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with paddle.utils.unique_name.guard():
        net = Net()
        net.eval()
        expected = {"net": [net(paddle.to_tensor(image)).tolist() for image in IMAGES]}
        paddle.jit.save(net, str(folder / "net"), [static.InputSpec([None, 2, 4, 4], "float32", "image")])
    paddle.enable_static()
    try:
        with (
            static.program_guard(main := static.Program(), startup := static.Program()),
            static.scope_guard(static.Scope()),
            paddle.utils.unique_name.guard(),
        ):
            rows, prediction, loss = training_program()
            (executor := static.Executor()).run(startup)
            losses(loss, 2)
            static.save(main, str(folder / "training"))
            static.save_inference_model(str(folder / "linear"), [rows], [prediction], executor, program=main)
            expected["linear"] = executor.run(main, {"rows": ROWS}, [prediction])[0].tolist()
            expected["later losses"] = losses(loss, 2)
        if paddle.__version__ == "2.6.2":
            for path in folder.glob("*.pdmodel"):
                drop_call_stacks(path)
    finally:
        paddle.disable_static()
    for suffix in (".pdmodel", ".json"):  # no loader needs the training program, and it is the largest file
        (folder / f"training{suffix}").unlink(missing_ok=True)
    (folder / "expected.txt").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
