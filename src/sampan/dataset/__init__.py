"""Public data sets as readers, for `paddle.batch`. Each is downloaded on first use."""

from sampan.dataset import cifar as cifar
from sampan.dataset import common as common
from sampan.dataset import conll05 as conll05
from sampan.dataset import flowers as flowers
from sampan.dataset import image as image
from sampan.dataset import imdb as imdb
from sampan.dataset import imikolov as imikolov
from sampan.dataset import mnist as mnist
from sampan.dataset import movielens as movielens
from sampan.dataset import uci_housing as uci_housing
from sampan.dataset import voc2012 as voc2012
from sampan.dataset import wmt14 as wmt14
from sampan.dataset import wmt16 as wmt16

__all__: list[str] = []
