"""One rank of a job in the style of Paddle 1.x. It saves its state after three steps on its share of each batch."""

import scripts

from sampan import fluid
from sampan.fluid.incubate.fleet.base import role_maker
from sampan.fluid.incubate.fleet.collective import DistributedStrategy, fleet

fleet.init(role_maker.PaddleCloudRoleMaker(is_collective=True))
strategy = DistributedStrategy()
strategy.exec_strategy, strategy.nccl_comm_num = fluid.ExecutionStrategy(), 2
fleet.distributed_optimizer(fluid.optimizer.Adam(0.1), strategy).minimize(scripts.network())
executor, share = scripts.started(), slice(fleet.worker_index(), None, fleet.worker_num())
for step in range(3):
    executor.run(fleet.main_program, {name: values[share] for name, values in scripts.batch(step).items()})
fleet.save_persistables(executor, f"rank{fleet.worker_index()}")
