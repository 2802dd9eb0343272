"""A hundred matrix products and convolutions, as well-known models have them."""

from typing import NamedTuple


class Matmul(NamedTuple):
    name: str
    left: tuple
    right: tuple
    transposed: str = ""  # "x", "y" or both: that operand is stored with its last two axes swapped


class Conv(NamedTuple):
    name: str
    image: tuple  # batch, channels, spatial extents
    filters: int
    taps: int | tuple
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    padded: bool = True
    transposed: bool = False


MATMULS = [
    Matmul("square 256", (256, 256), (256, 256)),
    Matmul("square 1000", (1000, 1000), (1000, 1000)),
    Matmul("BERT projection", (1024, 768), (768, 768)),
    Matmul("BERT up", (512, 768), (768, 3072)),
    Matmul("BERT down", (512, 3072), (3072, 768)),
    Matmul("BERT, one sentence", (1, 37, 768), (768, 768)),
    Matmul("BERT pooler", (8, 768), (768, 768)),
    Matmul("BERT scores", (8, 12, 128, 64), (8, 12, 64, 128), "y"),
    Matmul("BERT mix", (8, 12, 128, 128), (8, 12, 128, 64)),
    Matmul("ViT qkv", (2, 197, 768), (768, 2304)),
    Matmul("ViT scores", (4, 12, 197, 64), (4, 12, 64, 197), "y"),
    Matmul("ViT mix", (4, 12, 197, 197), (4, 12, 197, 64)),
    Matmul("Swin qkv", (64, 49, 96), (96, 288)),
    Matmul("Swin scores", (128, 3, 49, 32), (128, 3, 32, 49), "y"),
    Matmul("Swin mix", (128, 3, 49, 49), (128, 3, 49, 32)),
    Matmul("Mixer tokens", (4, 512, 196), (196, 256), "x"),
    Matmul("GPT-2 one token", (1, 768), (768, 3072)),
    Matmul("GPT-2 four beams", (4, 3072), (3072, 768)),
    Matmul("GPT-2 tied logits", (1, 768), (768, 50257), "y"),
    Matmul("GPT-2 cached scores", (12, 1, 64), (12, 64, 700), "y"),
    Matmul("GPT-2 cached mix", (12, 1, 700), (12, 700, 64)),
    Matmul("LLaMA one token", (1, 4096), (4096, 4096)),
    Matmul("LLaMA 16 tokens", (16, 2048), (2048, 5632), "y"),
    Matmul("LoRA down", (1024, 1024), (1024, 8)),
    Matmul("LoRA up", (1024, 8), (8, 1024)),
    Matmul("ResNet head", (32, 2048), (2048, 1000)),
    Matmul("AlexNet head", (8, 9216), (9216, 1024)),
    Matmul("LeNet hidden", (64, 400), (400, 120)),
    Matmul("ten classes", (256, 512), (512, 10)),
    Matmul("regression head", (4096, 256), (256, 1)),
    Matmul("DLRM bottom", (2048, 13), (13, 512)),
    Matmul("DLRM interactions", (1024, 27, 16), (1024, 16, 27), "y"),
    Matmul("LSTM step", (20, 650), (650, 2600), "y"),
    Matmul("CTC head", (640, 120), (120, 6625)),
    Matmul("GCN on Cora", (2708, 1433), (1433, 16)),
    Matmul("PointNet transform", (32, 1024, 3), (32, 3, 3)),
    Matmul("NeRF layer", (8192, 63), (63, 256)),
    Matmul("Gram matrix", (64, 16384), (16384, 64), "y"),
    Matmul("covariance", (100, 20000), (20000, 100), "x"),
    Matmul("CLIP similarities", (256, 512), (512, 256), "xy"),
]

CONVS = [
    Conv("ResNet stem", (4, 3, 224, 224), 64, 7, 2),
    Conv("ResNet 56 3x3", (4, 64, 56, 56), 64, 3),
    Conv("ResNet 56 widen", (4, 64, 56, 56), 256, 1),
    Conv("ResNet 56 narrow", (4, 256, 56, 56), 64, 1),
    Conv("ResNet 56 down", (4, 128, 56, 56), 128, 3, 2),
    Conv("ResNet 56 shortcut", (4, 256, 56, 56), 512, 1, 2),
    Conv("ResNet 28 3x3", (4, 128, 28, 28), 128, 3),
    Conv("ResNet 14 3x3", (8, 256, 14, 14), 256, 3),
    Conv("ResNet 14 narrow", (8, 1024, 14, 14), 256, 1),
    Conv("ResNet 7 3x3", (8, 512, 7, 7), 512, 3),
    Conv("ResNet 7 widen", (8, 512, 7, 7), 2048, 1),
    Conv("ResNet 56, one image", (1, 64, 56, 56), 64, 3),
    Conv("ResNet 7, one image", (1, 512, 7, 7), 512, 3),
    Conv("ResNet 7 narrow, one image", (1, 2048, 7, 7), 512, 1),
    Conv("ResNeXt 56", (4, 128, 56, 56), 128, 3, groups=32),
    Conv("ResNeXt 14", (8, 512, 14, 14), 512, 3, groups=32),
    Conv("RegNet down", (4, 120, 28, 28), 120, 3, 2, groups=5),
    Conv("ShuffleNet grouped", (8, 240, 28, 28), 60, 1, groups=3),
    Conv("ShuffleNet depthwise", (8, 58, 28, 28), 58, 3, groups=58),
    Conv("VGG first", (2, 3, 224, 224), 64, 3),
    Conv("VGG 112", (1, 128, 112, 112), 128, 3),
    Conv("AlexNet stem", (8, 3, 227, 227), 96, 11, 4, padded=False),
    Conv("AlexNet 5x5", (4, 96, 27, 27), 256, 5, groups=2),
    Conv("LeNet first", (64, 1, 28, 28), 6, 5),
    Conv("LeNet second", (64, 6, 14, 14), 16, 5, padded=False),
    Conv("CIFAR 16", (64, 16, 32, 32), 16, 3),
    Conv("Atari first", (32, 4, 84, 84), 32, 8, 4, padded=False),
    Conv("Inception 1x7", (8, 160, 17, 17), 160, (1, 7)),
    Conv("Inception 7x1", (8, 160, 17, 17), 192, (7, 1)),
    Conv("DenseNet growth", (8, 128, 14, 14), 32, 3),
    Conv("HRNet 18", (4, 18, 64, 48), 18, 3),
    Conv("MobileNet stem", (8, 3, 224, 224), 32, 3, 2),
    Conv("MobileNet depthwise 112", (4, 32, 112, 112), 32, 3, groups=32),
    Conv("MobileNet depthwise down", (4, 144, 56, 56), 144, 3, 2, groups=144),
    Conv("MobileNet depthwise 7", (8, 960, 7, 7), 960, 3, groups=960),
    Conv("MobileNet expand", (4, 16, 112, 112), 96, 1),
    Conv("MobileNet project", (4, 144, 56, 56), 24, 1),
    Conv("EfficientNet 5x5", (8, 480, 14, 14), 480, 5, groups=480),
    Conv("squeeze and excite", (16, 672, 1, 1), 28, 1),
    Conv("ConvNeXt 7x7", (4, 96, 56, 56), 96, 7, groups=96),
    Conv("ViT patches", (4, 3, 224, 224), 768, 16, 16, padded=False),
    Conv("YOLO head", (2, 256, 26, 26), 255, 1),
    Conv("SSD boxes", (2, 512, 19, 19), 84, 3),
    Conv("DeepLab rate 2", (1, 256, 33, 33), 256, 3, dilation=2),
    Conv("DeepLab rate 12", (1, 512, 33, 33), 256, 3, dilation=12),
    Conv("DeepLab depthwise rate 6", (2, 304, 33, 33), 304, 3, dilation=6, groups=304),
    Conv("segmentation head", (2, 64, 128, 128), 19, 1),
    Conv("U-Net mask", (1, 64, 256, 256), 1, 1),
    Conv("super-resolution last", (1, 64, 128, 128), 3, 3),
    Conv("SRCNN first", (4, 1, 96, 96), 64, 9),
    Conv("spatial attention", (8, 2, 56, 56), 1, 7),
    Conv("U-Net up", (2, 128, 64, 64), 64, 2, 2, padded=False, transposed=True),
    Conv("DCGAN up", (16, 256, 8, 8), 128, 4, 2, transposed=True),
    Conv("DCGAN last", (16, 64, 32, 32), 3, 4, 2, transposed=True),
    Conv("TextCNN", (50, 300, 56), 100, 4, padded=False),
    Conv("WaveNet", (1, 64, 8000), 128, 2, dilation=128, padded=False),
    Conv("wav2vec first", (1, 1, 48000), 512, 10, 5, padded=False),
    Conv("Conformer depthwise", (8, 256, 200), 256, 31, groups=256),
    Conv("C3D", (1, 64, 8, 28, 28), 64, 3),
    Conv("3D U-Net first", (1, 1, 48, 48, 48), 32, 3),
]
