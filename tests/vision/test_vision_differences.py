"""Where Paddle fails or is wrong, and what no recorded call covers."""

import sys

import numpy as np
import pytest
from PIL import Image

import sampan as paddle
from ops.harness import running
from sampan import static
from sampan.vision import models, ops
from sampan.vision import transforms as T

PIXELS = np.random.default_rng(0).integers(1, 256, (4, 6, 3), np.uint8)
KINDS = {
    "pil": Image.fromarray,
    "array": np.array,
    "tensor": lambda pixels: paddle.to_tensor(pixels.transpose(2, 0, 1)),
}


@pytest.fixture(autouse=True)
def on_the_reference():
    with running("reference"):
        yield


@pytest.fixture(params=KINDS)
def apply(request):
    def apply(transform):
        result = transform(KINDS[request.param](PIXELS))
        return result.numpy().transpose(1, 2, 0) if request.param == "tensor" else np.asarray(result)

    if request.param == "array":
        pytest.importorskip("cv2")
    return apply


def test_every_kind_of_image_is_cropped_and_filled_alike(apply):
    np.testing.assert_array_equal(apply(T.CenterCrop((6, 4))), np.pad(PIXELS[:, 1:5], [(1, 1), (0, 0), (0, 0)]))
    np.testing.assert_array_equal(apply(T.Pad(1, 7)), np.pad(PIXELS, [(1, 1), (1, 1), (0, 0)], constant_values=7))
    np.testing.assert_array_equal(apply(T.Pad(1, (7, 8, 9)))[0, 0], (7, 8, 9))
    np.testing.assert_array_equal(apply(T.Pad((2, 0), 0, "symmetric"))[:, :2], PIXELS[:, 1::-1])
    moved = apply(lambda img: T.affine(img, 0, (2, 0), 1, 0, fill=5))
    np.testing.assert_array_equal(moved, np.pad(PIXELS[:, :4], [(0, 0), (2, 0), (0, 0)], constant_values=5))


def test_affine_turns_about_its_centre(apply):
    turned = apply(lambda img: T.affine(img, 180, (0, 0), 1, 0, center=(2, 2)))
    assert turned[1:3, 1:3].tolist() in (PIXELS[2:0:-1, 2:0:-1].tolist(), PIXELS[3:1:-1, 3:1:-1].tolist())


def test_grey_images():
    grey = PIXELS[..., 0]
    for img in (grey, Image.fromarray(grey)):
        np.testing.assert_array_equal(T.crop(T.hflip(img), 1, 0, 2, 2), grey[1:3, :3:-1])
        assert (np.asarray(T.RandomErasing(1, (0.2, 0.2), (1, 1))(img)) == 0).sum() == 4
    assert np.asarray(T.rotate(Image.fromarray(grey), 90, fill=3))[0, 0] == 3


def test_arrays_need_opencv_only_to_resample(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    monkeypatch.setattr(paddle.vision._libraries, "_is_installed", lambda _: False)
    np.testing.assert_array_equal(T.adjust_brightness(T.hflip(PIXELS), 0.5), PIXELS[:, ::-1] // 2)
    with pytest.raises(ImportError, match="pip install opencv"):
        T.resize(PIXELS, 2)


def test_normalize_reverses_channels_and_names_a_wrong_format():
    channels_first = PIXELS.transpose(2, 0, 1)
    np.testing.assert_array_equal(T.Normalize(to_rgb=True)(channels_first), channels_first[::-1])
    with pytest.raises(ValueError, match="4 channels in the format CHW"):
        T.Normalize()(PIXELS)


def test_keys_choose_methods():
    class Shift(T.BaseTransform):
        def _get_params(self, inputs):
            return len(inputs)

        def _apply_boxes(self, boxes):
            return boxes + self.params

    assert Shift(["boxes", "boxes"])((1, 2, "label")) == (4, 5, "label")
    with pytest.raises(NotImplementedError, match="points"):
        Shift(["points"])


def test_a_program_draws_on_each_run():
    pixels = np.arange(9, dtype=np.float32).reshape(1, 3, 3)
    paddle.seed(0)
    paddle.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()):
            img = static.data("img", [1, 3, 3])
            results = [T.RandomHorizontalFlip()(img), T.RandomCrop(2)(img)]
            runs = [static.Executor().run(feed={"img": pixels}, fetch_list=results) for _ in range(30)]
            with pytest.raises(NotImplementedError, match="RandomRotation cannot be part of a Program"):
                T.RandomRotation(9)(img)
    finally:
        paddle.disable_static()
    assert [{result.flat[0] for result in each} for each in zip(*runs)] == [{0, 2}, {0, 1, 3, 4}]


def test_a_program_suppresses_boxes_and_pools_the_rest():
    def detect(features, boxes, scores):
        kept = boxes[ops.nms(boxes, 0.2, scores)]
        return ops.roi_align(features, kept, paddle.shape(kept)[:1], 2)

    boxes = [[0, 0, 3, 3], [1, 0, 3, 3], [3, 1, 5, 4]]
    feed = {"features": PIXELS.transpose(2, 0, 1)[None], "boxes": boxes, "scores": [1, 3, 2]}
    feed = {name: np.array(values, np.float32) for name, values in feed.items()}
    expected = detect(*map(paddle.to_tensor, feed.values())).numpy()
    paddle.enable_static()
    try:
        with static.program_guard(program := static.Program(), static.Program()):
            result = detect(*[static.data(name, [None, *array.shape[1:]]) for name, array in feed.items()])
            [found] = static.Executor().run(feed=feed, fetch_list=[result])
    finally:
        paddle.disable_static()
    assert {"nms", "roi_align"} <= {op.type for op in program.global_block().ops} and len(found) == 2
    np.testing.assert_array_equal(found, expected)


def test_nms_honours_top_k_without_categories():
    boxes = paddle.to_tensor([[0.0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5]])
    assert ops.nms(boxes, scores=paddle.to_tensor([0.1, 0.3, 0.2]), top_k=2).tolist() == [1, 2]
    assert ops.nms(boxes[:0]).shape == [0]


@pytest.mark.parametrize("kernels", ["reference", "generated"])
@pytest.mark.parametrize("pool", [ops.roi_align, ops.roi_pool, ops.psroi_pool])
def test_wild_boxes_are_safe(pool, kernels):
    boxes = paddle.to_tensor([[np.nan] * 4, [-np.inf, 0, np.inf, 1e30], [3, 3, 1, 1], [90, 90, 99, 99]], "float32")
    with running(kernels, guard="end"):
        out = pool(paddle.ones([1, 4, 5, 5]), boxes, paddle.to_tensor([4]), 2).numpy()
    assert ((out >= 0) & (out < 1.001)).all() and not out[3].any()


def test_models_give_features():
    image = paddle.ones([1, 3, 32, 32])
    assert models.squeezenet1_1(num_classes=0)(image).shape == [1, 512]
    found = models._utils.IntermediateLayerGetter(models.LeNet(), {"features": "a", "fc": "b"})(
        paddle.ones([1, 1, 28, 28])
    )
    assert {name: value.shape for name, value in found.items()} == {"a": [1, 16, 5, 5], "b": [1, 10]}


@pytest.mark.parametrize(("sizes", "culprit"), [((0, 2, 3), "in_channels"), ((2, 2, 0), "kernel_size")])
def test_a_deformable_convolution_of_no_size_is_refused(sizes, culprit):
    with pytest.raises(ValueError, match=culprit):
        ops.DeformConv2D(*sizes)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_large_ids_in_a_mask_survive_padding_and_resizing(dtype):
    mask = paddle.full([1, 2, 2], 2**24 + 1, dtype)
    with running("reference"):
        for result in (T.pad(mask, 1), T.crop(mask, -1, -1, 3, 3), T.resize(mask, (4, 4), "nearest")):
            assert (result.dtype, int(result.max())) == (mask.dtype, 2**24 + 1)
