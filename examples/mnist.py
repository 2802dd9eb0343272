"""Train LeNet on handwritten digits. This is an ordinary PaddlePaddle script: nothing in it names Sampan."""

import argparse
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

import paddle
from paddle import nn
from paddle.io import DataLoader, Dataset

SAMPLE = Path(__file__).parent / "data" / "mnist_5k.npz"


class Digits(Dataset):
    """Four fifths of the sample for training, each image nudged at random, or the other fifth as it is."""

    def __init__(self, train):
        with np.load(SAMPLE) as sample:
            images, labels = sample["images"], sample["labels"]
        held_back = np.arange(len(labels)) % 5 == 0  # the sample is sorted by label, so its tail would be all 8 and 9
        chosen = ~held_back if train else held_back
        self.images = np.pad(images[chosen, None], [(0, 0), (0, 0), (2, 2), (2, 2)]).astype("float32") / 255
        self.labels = labels[chosen].astype("int64")
        self.train = train

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        top, left = divmod(np.random.randint(25), 5) if self.train else (2, 2)
        return self.images[index, :, top : top + 28, left : left + 28], self.labels[index]


class LeNet(nn.Layer):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2D(1, 6, 5, padding=2),
            nn.ReLU(),
            nn.MaxPool2D(2),
            nn.Conv2D(6, 16, 5),
            nn.ReLU(),
            nn.MaxPool2D(2),
        )
        self.classifier = nn.Sequential(
            nn.Linear(400, 120),
            nn.ReLU(),
            nn.Linear(120, 84),
            nn.ReLU(),
            nn.Linear(84, 10),
        )

    def forward(self, images):
        return self.classifier(paddle.flatten(self.features(images), 1))


def train(model, loader, epochs):
    steps = epochs * len(loader)
    schedule = paddle.optimizer.lr.OneCycleLR(max_learning_rate=5e-3, total_steps=steps)
    optimizer = paddle.optimizer.Adam(schedule, parameters=model.parameters())
    model.train()
    with tqdm(total=steps, unit="batch") as bar:
        for epoch in range(1, epochs + 1):
            bar.set_description(f"epoch {epoch}/{epochs}", refresh=False)
            for images, labels in loader:
                loss = nn.functional.cross_entropy(model(images), labels)
                loss.backward()
                optimizer.step()
                optimizer.clear_grad()
                schedule.step()
                bar.set_postfix(loss=f"{float(loss):.3f}", refresh=False)
                bar.update()


@paddle.no_grad()
def accuracy(model, loader):
    model.eval()
    correct = sum(int((model(images).argmax(axis=1) == labels).sum()) for images, labels in loader)
    return correct / len(loader.dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", metavar="FILE", help="write the trained weights here, such as lenet.pdparams")
    args = parser.parse_args()
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")

    start = time.perf_counter()
    paddle.seed(args.seed)
    np.random.seed(args.seed)
    model = LeNet()
    train(model, DataLoader(Digits(train=True), batch_size=64, shuffle=True), args.epochs)
    held_back = Digits(train=False)
    score = accuracy(model, DataLoader(held_back, batch_size=250))
    print(f"accuracy {score:.1%} on {len(held_back)} held-back digits, in {time.perf_counter() - start:.1f} s")
    if args.save:
        paddle.save(model.state_dict(), args.save)


if __name__ == "__main__":
    main()
