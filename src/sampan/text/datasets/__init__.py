"""Public text data sets, for `paddle.io.DataLoader`. Files that are not given are downloaded."""

from sampan.text.datasets._corpora import WMT14 as WMT14
from sampan.text.datasets._corpora import WMT16 as WMT16
from sampan.text.datasets._corpora import Conll05st as Conll05st
from sampan.text.datasets._corpora import Imdb as Imdb
from sampan.text.datasets._corpora import Imikolov as Imikolov
from sampan.text.datasets._corpora import Movielens as Movielens
from sampan.text.datasets._corpora import UCIHousing as UCIHousing

__all__: list[str] = []
