"""Every collective, against what NumPy makes of all ranks' inputs."""

import numpy as np
import pytest
from common import data

import sampan as paddle
from sampan import distributed as dist
from sampan.distributed import fleet

everyone = dist.init_parallel_env()
rank, size = dist.get_rank(), dist.get_world_size()
last, following, previous = size - 1, (rank + 1) % size, (rank - 1) % size
assert dist.init_parallel_env() is everyone is dist.get_group()
assert (everyone.rank, everyone.nranks, dist.ParallelEnv().nranks) == (rank, size, size)
REDUCTIONS = {"SUM": np.sum, "MAX": np.max, "MIN": np.min, "PROD": np.prod, "AVG": np.mean}


def of(source, part=0, dtype="float32"):
    """Small whole numbers, which every dtype holds exactly. It is a view, and not contiguous."""
    return (data(part, source, 3, 2).abs().clip(max=2).floor() + source % 2).astype(dtype).T


def same(tensors, expected):
    def array(x):
        return np.stack(list(map(array, x))) if isinstance(x, list) else paddle.to_tensor(x).astype("float64").numpy()

    np.testing.assert_allclose(array(tensors), array(expected), rtol=1e-6)


def finish(task):
    assert task.wait() and task.is_completed()


for sync in (True, False):
    for name, reduction in REDUCTIONS.items():
        op = getattr(dist.ReduceOp, name)
        expected = [reduction([of(source, part).numpy() for source in range(size)], axis=0) for part in range(size)]
        for dtype in ["float32", "float64"] + ["int64", "int32", "uint8", "float16", "bfloat16"] * (name != "AVG"):
            finish(dist.all_reduce(x := of(rank, 0, dtype), op, sync_op=sync))
            same(x, expected[0])
        finish(dist.reduce(x := of(rank), last, op, sync_op=sync))
        same(x, expected[0] if rank == last else of(rank))
        finish(dist.reduce_scatter(x, [of(rank, part) for part in range(size)], op, sync_op=sync))
        same(x, expected[rank])
    for dtype in ("float32", "bfloat16", "bool"):
        finish(dist.broadcast(x := of(rank, 0, dtype), 1, sync_op=sync))
        same(x, of(1, 0, dtype))
        gathered = [of(source, 0, dtype) for source in range(size)]
        for found in ([], [paddle.zeros_like(x) for _ in range(size)]):
            finish(dist.all_gather(found, of(rank, 0, dtype), sync_op=sync))
            same(found, gathered)
        finish(dist.gather(of(rank, 0, dtype), found := [], 1, sync_op=sync))
        same(found, gathered) if rank == 1 else same(len(found), 0)
        finish(dist.scatter(x, gathered if rank == last else None, last, sync_op=sync))
        same(x, gathered[rank])
        finish(dist.alltoall(found := [], [of(rank, part, dtype) for part in range(size)], sync_op=sync))
        same(found, [of(source, rank, dtype) for source in range(size)])
    x = paddle.zeros([sum(range(size)), 2])  # rank r sends r rows to each
    finish(
        dist.alltoall_single(x, paddle.full([rank * size, 2], float(rank)), [rank] * size, range(size), sync_op=sync)
    )
    same(x[:, 0], np.repeat(np.arange(size), np.arange(size)))

for x in (paddle.to_tensor(1.0), paddle.ones([0, 3]), paddle.ones([300_000]), paddle.to_tensor([1 + 2j])):
    dist.all_reduce(y := x.clone())
    np.testing.assert_array_equal(y.numpy(), x.numpy() * size)
dist.all_reduce(x := paddle.to_tensor([rank == 0, False]), dist.ReduceOp.MAX)
assert x.tolist() == [True, False]
dist.stream.all_gather(x := paddle.zeros([2 * size, 3]), of(rank))
same(x, paddle.concat([of(source) for source in range(size)]))
dist.stream.reduce_scatter(y := of(0), x)
same(y, of(rank) * size)

# Tasks may be waited for in any order, and a tensor may change once its call has returned.
tensors = [paddle.full([50_000], float(at)) for at in range(4)]
tasks = [dist.all_reduce(x, sync_op=False) for x in tensors]
tasks[2].wait()
dist.wait(tensors[3])
same([x[7] for x in tensors], np.arange(4) * size)
dist.all_reduce(x := paddle.ones([2]), sync_op=False)
dist.all_reduce(x[:1], sync_op=False).wait()  # it follows the first, as on a stream
same(x, [size * size, size])
dist.all_reduce(x := of(1, 0, "float16"), sync_op=bool(rank)).wait()
same(x, of(1) * size)
x, y = of(rank), of(0)
tasks = dist.batch_isend_irecv([dist.P2POp(dist.isend, x, following), dist.P2POp(dist.irecv, y, previous)])
x.zero_()
list(map(finish, tasks))
same(y, of(previous))
if rank < 2:
    dist.send(of(5), 1) if rank == 0 else dist.recv(x, 0)
    same(x, of(5) * rank)
    (dist.send_object_list if rank else dist.recv_object_list)(found := [rank, "é"], 1 - rank)
    assert found == [1, "é"]

dist.all_gather_object(found := [], {"rank": "r" * rank * 1000})
assert found == [{"rank": "r" * source * 1000} for source in range(size)]
dist.broadcast_object_list(found := [rank, of(rank)], last)
assert found[0] == last
same(found[1], of(last))
dist.scatter_object_list(found, [[at] * at for at in range(size)] if rank == 1 else None, 1)
assert found == [[rank] * rank]

ends = dist.new_group([last, 0])
assert dist.get_group(ends.id) is ends and ends.ranks == [0, last]
x = paddle.to_tensor([float(rank)])
if ends.is_member():
    dist.broadcast(x, last, ends)
    assert (float(x), dist.get_world_size(ends), dist.get_rank(ends)) == (last, 2, rank // last)
else:
    with pytest.warns(UserWarning, match="not in the group"):
        assert dist.all_reduce(x, group=ends) is None
dist.barrier()

# A call that is refused has sent nothing, so the job goes on.
for error, pattern, call in [
    (ValueError, "src must be one of", lambda: dist.broadcast(x, size)),
    (ValueError, "op must be", lambda: dist.all_reduce(x, 9)),
    (ValueError, "length of tensor_list", lambda: dist.all_gather([x] * (size + 1), x)),
    (ValueError, "each of tensor_list", lambda: dist.reduce_scatter(x, [of(0)] * size)),
    (ValueError, "another rank", lambda: dist.send(x, rank)),
    (ValueError, "share memory", lambda: dist.all_reduce(x.as_strided([3], [0]))),
    ((TypeError, ValueError), "tensor", lambda: dist.all_reduce([1.0])),
    (TypeError, "a Group", lambda: dist.barrier(0)),
    (AssertionError, "distinct ranks", lambda: dist.new_group([0, size])),
]:
    with pytest.raises(error, match=pattern):
        call()

fleet.init(is_collective=True)
assert (fleet.worker_index(), fleet.worker_num(), fleet.util.all_reduce(2)) == (rank, size, 2 * size)
assert fleet.get_hybrid_communicate_group().get_data_parallel_group() is everyone
assert next(iter(paddle.io.DistributedBatchSampler(range(20), 2))) == [2 * rank, 2 * rank + 1]
dist.destroy_process_group()
with pytest.raises(RuntimeError, match="init_parallel_env"):
    dist.barrier()
