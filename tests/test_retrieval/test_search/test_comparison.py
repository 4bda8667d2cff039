"""What counts as change within one tile."""

import numpy as np
import pytest
from rasterio.transform import from_origin

from retrieval.imagery.open import open_image
from retrieval.search.comparison import compare
from tests.generated_data import bands_of, scene, write_raster

GROUND = np.asarray(scene(0, "forest", 256), float)
Y, X = np.indices((256, 256))[..., None]
RADIUS, SQUARE = np.hypot(X - 128, Y - 128), (abs(X - 100) < 30) & (abs(Y - 150) < 30)
CLOUD = np.clip((70 - RADIUS) / 30, 0, 1)


@pytest.fixture
def compared(tmp_path):
    def opened(name, pixels, metres):
        grid = from_origin(500_000, 5_000_000, *[metres * 256 / len(pixels)] * 2)
        return open_image(write_raster(tmp_path / name, bands_of(pixels.clip(0, 255).astype(np.uint8)), transform=grid))

    def run(earlier, later, metres=0.5):
        with opened("a.tif", earlier, metres) as old, opened("b.tif", later, metres) as new:
            return compare(old, new, new.box)

    return run


UNCHANGED = {
    "brighter": 1.35 * GROUND + 15,
    "another gamma": 255 * (GROUND / 255) ** 0.6,
    "a cloud": (1 - CLOUD) * GROUND + CLOUD * 235,
    "the edge of an overexposed cloud": np.where(X < 20, 255, GROUND),
    "a shadow": np.where(RADIUS < 70, 0.5 * GROUND, GROUND),
    "nodata": np.where(SQUARE, 0, GROUND),
    "out of register": np.roll(GROUND, 3, 1),
    "coarser": GROUND.reshape(64, 4, 64, 4, 3).mean((1, 3)),
}


@pytest.mark.parametrize("case", UNCHANGED)
def test_the_same_ground_shows_no_change_in_either_order(compared, case):
    assert [compared(GROUND, UNCHANGED[case]).spot, compared(UNCHANGED[case], GROUND).spot] == [None, None]


@pytest.mark.parametrize("colour", [(240, 240, 240), (170, 90, 60)], ids=["white", "red"])
def test_a_new_roof_is_found_where_it_is_under_other_light(compared, colour):
    later = np.where(SQUARE, colour, 1.2 * GROUND)
    assert compared(GROUND, later).spot == pytest.approx((70, 120, 130, 180), abs=8)


@pytest.mark.parametrize("kind", ["airport", "beach"])
def test_pale_ground_is_not_taken_for_a_cloud(compared, kind):
    x0, y0, x1, y1 = compared(GROUND, np.asarray(scene(0, kind, 256))).spot
    assert (x1 - x0) * (y1 - y0) > 256**2 / 2


def test_a_white_patch_too_large_for_a_roof_is_a_cloud(compared):
    assert compared(GROUND, np.where(SQUARE, 240, GROUND), metres=10).spot is None


def test_a_tile_under_cloud_is_not_compared(compared):
    assert compared(GROUND, 0.05 * GROUND + 220) is None
