"""A 1.x model whose ranks take different branches trains as one process does on the whole batch."""

import numpy as np

from paddle import fluid
from paddle.fluid import dygraph, layers

# Which samples count. Rank 0 has the even ones: at first no rank uses the network, then each alone, then both.
FLAGS = np.array([[0, 0, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [1, 1, 1, 1], [1, 0, 0, 1]])


class Net(dygraph.Layer):
    def __init__(self, sparse):
        super().__init__()
        self.table = dygraph.Embedding([20, 5], is_sparse=sparse)
        self.hidden, self.top = dygraph.Linear(5, 8, act="tanh"), dygraph.Linear(8, 1)
        self.unused, self.dummy = dygraph.Linear(5, 3), self.create_parameter([1], dtype="float32")

    def forward(self, ids, labels, flags):
        chosen = layers.where(flags)
        if not chosen.shape[0]:
            return self.dummy * 0
        guesses = layers.reshape(self.top(self.hidden(self.table(ids))), [-1, 1])
        errors = layers.smooth_l1(layers.gather(guesses, chosen), layers.gather(labels, chosen))
        return layers.reduce_sum(errors) / ids.shape[0]


def trained(strategy, sparse, through_the_wrapper=True):
    with dygraph.guard(fluid.CPUPlace()):
        fluid.default_startup_program().random_seed = 90 + (strategy.local_rank if strategy else 0)
        net, numbers = Net(sparse), np.random.RandomState(0)
        model = dygraph.parallel.DataParallel(net, strategy) if strategy else net
        optimizer = fluid.optimizer.SGD(0.5, parameter_list=model.parameters())
        own = slice(strategy.local_rank, None, strategy.nranks) if strategy else slice(None)
        for flags in FLAGS:
            batch = numbers.randint(0, 20, (4, 1)), numbers.rand(4, 1).astype("float32"), flags > 0
            loss = (model if through_the_wrapper else net)(*[dygraph.to_variable(each[own]) for each in batch])
            (model.scale_loss(loss) if strategy else loss).backward()
            if strategy:
                model.apply_collective_grads()
            optimizer.minimize(loss)
            model.clear_gradients()
        return {name: value.numpy() for name, value in model.state_dict().items()}


with dygraph.guard(fluid.CPUPlace()):
    job = dygraph.parallel.prepare_context()
assert job.nranks == 2
alone = trained(None, False)
assert np.abs(alone["top.bias"]).max() > 0.01
for options in ((False,), (True,), (False, False)):
    together = trained(job, *options)
    assert list(together) == list(alone)
    for name, value in alone.items():
        np.testing.assert_allclose(together[name], value, atol=1e-6, err_msg=f"{name} {options}")
