"""Models and transforms, summarised in a way that runs on PaddlePaddle too.

With PaddlePaddle 3.3.1, Pillow and OpenCV installed, `PYTHONPATH=tests python tests/vision/agreement.py` records its
results in recorded.jsonl.
"""

import json
import random
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

import paddle
from oracle.calls import flattened, summary

RECORDED = Path(__file__).with_name("recorded.jsonl")

# A model, and the side of the image that it is run on.
MODELS = {
    "LeNet(7)": 28,
    "alexnet(num_classes=0)": 67,
    "densenet121(bn_size=1, dropout=0.2, num_classes=5)": 32,
    "googlenet(num_classes=5)": 224,
    "inception_v3(num_classes=5)": 75,
    "mobilenet_v1(scale=0.25)": 32,
    "mobilenet_v2(scale=0.35)": 32,
    "mobilenet_v3_large(scale=0.5)": 32,
    "mobilenet_v3_small(num_classes=0, with_pool=False)": 40,
    "resnet18(num_classes=5)": 32,
    "ResNet(models.resnet.BottleneckBlock, 18, 4, 5, groups=2)": 32,
    "shufflenet_v2_x0_25()": 32,
    "ShuffleNetV2(0.33, 'swish', 0)": 32,
    "squeezenet1_0(num_classes=5)": 48,
    "squeezenet1_1(num_classes=5, with_pool=False)": 48,
    "vgg11(batch_norm=True, num_classes=0)": 32,
}

EVERY_KIND = [
    "Resize(7)",
    "Resize((9, 20), 'bicubic')",
    "RandomResizedCrop(6)",
    "RandomResizedCrop((5, 7), (0.9, 1.0), (3, 4), 'nearest')",
    "CenterCrop((5, 8))",
    "RandomCrop(9, (1, 2))",
    "RandomCrop((14, 20), pad_if_needed=True, padding_mode='edge')",
    "Pad((1, 2, 3, 0), padding_mode='reflect')",
    "RandomHorizontalFlip()",
    "RandomVerticalFlip(0.7)",
    "BrightnessTransform((0.5, 1.5))",
    "ContrastTransform(0.5)",
    "SaturationTransform(0.5)",
    "HueTransform(0.4)",
    "ColorJitter(0.4, 0.4, 0.4, 0.2)",
    "Grayscale()",
    "Grayscale(3)",
    "RandomRotation(80, 'bilinear', fill=(1, 0, 1))",
    "RandomRotation((10, 50), expand=True, center=(3, 4))",
    "RandomPerspective(0.8, 0.6, 'bilinear')",
    "RandomErasing(0.9, value=(1, 0, 1))",
    "Transpose()",
    "ToTensor()",
    "ToTensor('HWC')",
]
TRANSFORMS = [
    *[(source, kind) for source in EVERY_KIND for kind in ("pil", "array", "tensor")],
    *[("RandomAffine(40, (0.1, 0.3), (0.8, 1.2), (-9, 9, 0, 5), 'bilinear')", kind) for kind in ("pil", "tensor")],
    ("RandomAffine(40, (0.1, 0.3), (0.8, 1.2), 9, 'bilinear', center=(0, 0))", "array"),
    *[
        (source, kind)
        for source in (
            "Pad(2, (9, 8, 7))",
            "Pad([3, 1], padding_mode='symmetric')",
            "Resize(5, 'lanczos')",
            "RandomErasing(0.9, value='random')",
            "Normalize([1, 2, 3], 2.0, 'HWC', to_rgb=True)",
            "Compose([T.Transpose(), T.Normalize(127.5, [1, 2, 3])])",
        )
        for kind in ("pil", "array")
    ],
]


def of_model(source, side):
    models = paddle.vision.models
    model = eval(f"models.{source}", {"models": models})
    state = model.state_dict()
    layout = zlib.crc32(repr([(key, list(value.shape)) for key, value in state.items()]).encode())
    for key, value in state.items():
        shape = tuple(value.shape)
        noise = np.random.default_rng(zlib.crc32(key.encode())).random(shape, np.float32) - 0.5
        if len(shape) > 1:
            value.set_value(noise * np.float32(np.sqrt(20 / (shape[0] if len(shape) == 2 else np.prod(shape[1:])))))
        else:
            value.set_value(noise / 4 + key.endswith(("weight", "variance")))
    model.eval()
    image = np.random.default_rng(0).random((1, 1 if side == 28 else 3, side, side), np.float32)
    with paddle.no_grad():
        return [layout, *map(summary, flattened(model(paddle.to_tensor(image))))]


def of_transform(source, kind):
    """Three results in a row, and then the next numbers of both generators."""
    pixels = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    image = Image.fromarray(pixels) if kind == "pil" else pixels
    if kind == "tensor":
        image = paddle.to_tensor(pixels.transpose(2, 0, 1) / np.float32(255))
    transform = eval(f"T.{source}", {"T": paddle.vision.transforms})
    random.seed(1)
    np.random.seed(1)
    results = [transform(image) for _ in range(3)]
    results = [np.asarray(result) if isinstance(result, Image.Image) else result for result in results]
    return [*map(summary, results), random.randrange(1000), int(np.random.randint(1000))]


if __name__ == "__main__":
    found = [[source, of_model(source, side)] for source, side in MODELS.items()]
    found += [[" on ".join(case), of_transform(*case)] for case in TRANSFORMS]
    RECORDED.write_text("".join(json.dumps(record) + "\n" for record in found))
