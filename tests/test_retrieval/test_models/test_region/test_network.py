"""The region network's parts, against torchvision's where it has the same."""

import numpy as np
import pytest
import torch
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import MultiScaleRoIAlign, deform_conv2d

from retrieval.models.region.config import RegionConfig
from retrieval.models.region.network import RegionNetwork, shifted
from retrieval.models.region.pyramid import DeformableBlock
from retrieval.models.region.text import token_distances


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return RegionNetwork(RegionConfig(width=8, head_width=16)).eval().requires_grad_(False)


def test_tdfc_is_a_softmax_of_distance_in_which_padding_has_no_share():
    tokens, mask = torch.tensor([[[0.0, 0], [3, 4], [9, 9]]]), torch.tensor([[True, True, False]])
    near = 1 / (1 + np.exp(-5))
    assert token_distances(tokens, mask, -1)[0, 0].tolist() == pytest.approx([near, 1 - near, 0], abs=1e-6)
    assert token_distances(tokens, mask, 1)[0, 0].tolist() == pytest.approx([1 - near, near, 0], abs=1e-6)


def test_the_deformable_block_equals_torchvisions_operator():
    torch.manual_seed(0)
    block, features = DeformableBlock(6, 4).eval().requires_grad_(False), torch.randn(2, 6, 5, 7)
    block.offsets.weight.normal_(std=0.5)
    narrow = block.narrow(features)
    expected = deform_conv2d(narrow, block.offsets(narrow), block.deform.weight, block.deform.bias, padding=1)
    torch.testing.assert_close(block(features), narrow + expected, atol=1e-5, rtol=0)


def test_the_anchors_are_torchvisions_on_which_older_models_were_trained(network):
    pixels, config = torch.zeros(1, 128, 192, 3), network.config
    generator = AnchorGenerator(config.anchor_sizes, (config.anchor_ratios,) * 4)
    [expected] = generator(ImageList(pixels.permute(0, 3, 1, 2), [(128, 192)]), network.pyramid(pixels))
    torch.testing.assert_close(network.propose(pixels)[1].anchors, expected)


def test_boxes_are_pooled_from_the_level_that_torchvision_would_choose(network):
    maps, _ = network.propose(torch.rand(1, 256, 256, 3) * 255)
    boxes = torch.tensor([[5.0, 5, 250, 240], [10, 20, 40, 45], [30, 30, 130, 120], [0, 0, 83, 84]])
    align = MultiScaleRoIAlign(list("abc"), 7, sampling_ratio=1, canonical_scale=84)
    features = network.head(align(dict(zip("abc", maps, strict=True)), [boxes], [(256, 256)]))
    torch.testing.assert_close(network.read(maps, torch.zeros(4), boxes).logits, network.objectness(features)[:, 0])


def test_deltas_shift_a_box_by_its_size_and_scale_it():
    moved = shifted(torch.tensor([0.0, 0, 10, 20]), torch.tensor([0.5, 0, np.log(2), 0]))
    assert moved.tolist() == pytest.approx([0, 0, 20, 20], abs=1e-5)
