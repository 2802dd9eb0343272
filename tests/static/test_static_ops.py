"""Every op of the engine and its gradient, in a Program against eager mode."""

import numpy as np

from ops import harness
from sampan import static
from sampan._engine.core import tracing


@harness.each_case(lambda case: case.calls[0].inputs)
def test_an_op_gives_in_a_program_what_it_gives_eagerly(case, programs):
    call = case.calls[0]
    arrays = harness.draw(call, harness.main_dtype(case))
    with harness.running("reference"):
        with tracing.using(None):
            expected = harness.run(case, call, arrays, gradients=True)

        inputs, feed = [], {}
        for at, (spec, array) in enumerate(zip(call.inputs, arrays)):
            if array is None:
                inputs.append(None)
                continue
            inputs.append(static.data(f"x{at}", array.shape, array.dtype))
            inputs[-1].stop_gradient, feed[f"x{at}"] = not harness.wants_gradient(spec, array), array
        results = harness.outputs_of(case.op, inputs, call.attrs)
        if len(expected) > len(results):
            feed["seed"] = np.random.default_rng(1).uniform(-1, 1, expected[0].shape).astype(expected[0].dtype)
            seed = static.data("seed", expected[0].shape, expected[0].dtype)
            found = static.gradients(results[0], [x for x in inputs if x is not None], seed)
            results += [gradient for gradient in found if gradient is not None]
        actual = static.Executor().run(feed=feed, fetch_list=results)
        actual = [array.view(result.dtype.numpy) for array, result in zip(actual, results)]  # bfloat16 comes as bits
        harness.assert_close(actual, expected, case.slack)
