"""paddle.Model on data that does not divide evenly among the ranks."""

import common  # noqa: F401  # it notes the process id
import numpy as np

import paddle
from paddle import nn

x = np.random.default_rng(0).standard_normal((11, 3)).astype("float32")
y = x.argmax(1)[:, None]
data = paddle.io.TensorDataset([paddle.to_tensor(x), paddle.to_tensor(y)])
model = paddle.Model(nn.Linear(3, 3))
model.prepare(paddle.optimizer.SGD(0.5, model.parameters()), nn.CrossEntropyLoss(), paddle.metric.Accuracy())
model.fit(data, data, 2, 2, accumulate_grad_batches=2)

(scores,) = model.predict(data, 2, stack_outputs=True, verbose=0)
np.testing.assert_allclose(scores, model.network(paddle.to_tensor(x)), atol=1e-6)  # all ranks have the same weights
assert model.evaluate(data, 2, verbose=0)["acc"] == (scores.argmax(1) == y[:, 0]).mean()
