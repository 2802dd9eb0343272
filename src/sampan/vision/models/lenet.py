"""LeNet, for 28 x 28 grey images."""

from __future__ import annotations

from sampan import Tensor, nn
from sampan.vision.models._utils import Classifier

__all__: list[str] = []


class LeNet(Classifier):
    """Two convolutions and three linear layers. With `num_classes` of 0 or less, it gives the features."""

    def __init__(self, num_classes: int = 10) -> None:
        super().__init__(num_classes, with_pool=False)
        self.features = nn.Sequential(
            nn.Conv2D(1, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2), nn.Conv2D(6, 16, 5), nn.ReLU(), nn.MaxPool2D(2)
        )
        if num_classes > 0:
            self.fc = nn.Sequential(nn.Linear(400, 120), nn.Linear(120, 84), nn.Linear(84, num_classes))

    def forward(self, inputs: Tensor) -> Tensor:
        return self._classified(self.features(inputs), "", "fc")
