import numpy as np
import pytest
from PIL import Image

from retrieval.imagery.open import open_image
from retrieval.models.region.windows import NO_BOXES, Window, plan_windows, scan, scan_all


@pytest.mark.parametrize("has_boat", [False, True])
def test_calm_water_is_searched_only_if_something_is_on_it(tmp_path, has_boat):
    water = (np.random.default_rng(0).integers(8, size=(300, 300, 3)) + np.array([20, 50, 70])).astype(np.uint8)
    water[101:105, 203:213] += np.uint8(30 * has_boat)
    Image.fromarray(water).save(tmp_path / "a.png")
    calls = []

    def detector(*inputs):
        calls.append(inputs)
        return NO_BOXES, np.empty(0), np.empty((0, 2))

    with open_image(tmp_path / "a.png") as image:
        scan(detector, image, Window(image.box, 1, 0), 0.3)
    assert len(calls) == has_boat


@pytest.mark.parametrize(("side", "levels"), [(200, 1), (270, 2)])
def test_a_frame_is_searched_coarsely_only_after_a_hint_of_something_large(tmp_path, side, levels):
    Image.effect_noise((640, 640), 50).save(tmp_path / "a.png")

    def detector(*_):
        return np.array([[0, 0, side, side]], np.float32), np.array([0.15], np.float32), np.ones((1, 2), np.float32)

    with open_image(tmp_path / "a.png") as image:
        found = list(scan_all(detector, image, plan_windows(image, 1), 0.3))
    assert [len(one.boxes) for one in found] == [0] * levels
