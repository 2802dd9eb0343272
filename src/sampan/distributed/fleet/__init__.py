"""Fleet's collective mode. Its functions are the methods of one `Fleet`."""

from sampan import _missing
from sampan.distributed.fleet import model as model
from sampan.distributed.fleet import utils as utils
from sampan.distributed.fleet._fleet import Fleet
from sampan.distributed.fleet.base.distributed_strategy import DistributedStrategy
from sampan.distributed.fleet.base.role_maker import PaddleCloudRoleMaker, Role
from sampan.distributed.fleet.base.topology import CommunicateTopology, HybridCommunicateGroup
from sampan.distributed.fleet.base.util_factory import UtilBase
from sampan.distributed.fleet.recompute import recompute as recompute  # the function takes its package's place

__all__ = [
    "CommunicateTopology",
    "DistributedStrategy",
    "Fleet",
    "HybridCommunicateGroup",
    "PaddleCloudRoleMaker",
    "Role",
    "UtilBase",
]

fleet = Fleet()
util = fleet.util
init = fleet.init
distributed_model = fleet.distributed_model
distributed_optimizer = fleet.distributed_optimizer
distributed_scaler = fleet.distributed_scaler
get_hybrid_communicate_group = fleet.get_hybrid_communicate_group
worker_index = rank = fleet.worker_index
worker_num = nranks = world_size = fleet.worker_num
local_rank = rank_in_node = fleet.local_rank
is_first_worker = fleet.is_first_worker
is_worker = fleet.is_worker
is_server = fleet.is_server
node_num = fleet.node_num
worker_endpoints = fleet.worker_endpoints
barrier_worker = fleet.barrier_worker

__getattr__ = _missing.getter(__name__)
