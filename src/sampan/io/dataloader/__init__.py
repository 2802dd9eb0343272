"""The parts of a DataLoader, under the import paths that Paddle programs use."""

from sampan.io.dataloader import collate as collate
from sampan.io.dataloader.batch_sampler import BatchSampler as BatchSampler
from sampan.io.dataloader.batch_sampler import DistributedBatchSampler as DistributedBatchSampler
from sampan.io.dataloader.dataset import ChainDataset as ChainDataset
from sampan.io.dataloader.dataset import ComposeDataset as ComposeDataset
from sampan.io.dataloader.dataset import ConcatDataset as ConcatDataset
from sampan.io.dataloader.dataset import Dataset as Dataset
from sampan.io.dataloader.dataset import IterableDataset as IterableDataset
from sampan.io.dataloader.dataset import Subset as Subset
from sampan.io.dataloader.dataset import TensorDataset as TensorDataset
from sampan.io.dataloader.dataset import random_split as random_split
from sampan.io.dataloader.sampler import RandomSampler as RandomSampler
from sampan.io.dataloader.sampler import Sampler as Sampler
from sampan.io.dataloader.sampler import SequenceSampler as SequenceSampler
from sampan.io.dataloader.sampler import SubsetRandomSampler as SubsetRandomSampler
from sampan.io.dataloader.sampler import WeightedRandomSampler as WeightedRandomSampler
from sampan.io.dataloader.worker import get_worker_info as get_worker_info

__all__: list[str] = []
