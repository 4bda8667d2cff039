import numpy as np
import pytest
import shapely
from rasterio.warp import transform

from retrieval.coverage import edges_of, merged_km2

UTM, EQUAL_AREA = "EPSG:32633", "EPSG:6933"


def reprojected(points, source, target):
    return np.column_stack(transform(source, target, *points.reshape(-1, 2).T)).reshape(points.shape)


def tiles(side, stride, across, east=400_000):
    """Corners in degrees of a square grid of tiles in UTM, which is slightly rotated against the meridians."""
    origins = stride * np.mgrid[:across, :across].reshape(2, -1).T + (east, 5_000_000)
    return reprojected(origins[:, None] + side * np.array([(0, 1), (0, 0), (1, 0), (1, 1)]), UTM, "EPSG:4326")


def true_km2(outlines, clip=None):
    merged = shapely.union_all(shapely.polygons(outlines))
    merged = (merged & clip if clip else merged).segmentize(0.001)
    return shapely.transform(merged, lambda points: reprojected(points, "EPSG:4326", EQUAL_AREA)).area / 1e6


GRID = tiles(640, 480, 24)
SETS = {
    "one tile": GRID[:1],
    "two tiles": GRID[:2],
    "a full grid": GRID,
    "scattered": GRID[np.random.default_rng(0).random(len(GRID)) < 0.2],
    "two scales": np.vstack([GRID[:300], tiles(2560, 1920, 3)]),
    "two dates": np.vstack([GRID[:50], GRID[:50]]),
    "upside down": np.vstack([GRID[:50], GRID[25:75, ::-1]]),
    "far apart": np.vstack([GRID[:30], GRID[:30] - (100, 80)]),
}


def test_each_groups_area_is_that_of_its_union_in_an_equal_area_projection():
    groups = np.repeat(np.arange(len(SETS)), [len(outlines) for outlines in SETS.values()])
    areas = merged_km2(edges_of(np.vstack(list(SETS.values())), groups), len(SETS) + 1)
    assert areas == pytest.approx([*map(true_km2, SETS.values()), 0], rel=0.005)


def test_only_the_ground_inside_a_clip_counts():
    centre = shapely.Point(GRID.mean((0, 1)))
    ring = centre.buffer(0.06) - centre.buffer(0.02)
    outlines = GRID[shapely.intersects(ring, shapely.polygons(GRID))]
    [area] = merged_km2(edges_of(outlines, np.zeros(len(outlines), int), ring), 1)
    assert area == pytest.approx(true_km2(outlines, ring), rel=0.005)


def test_an_overlap_across_the_antimeridian_counts_once():
    square = np.array([(0, 1), (0, 0), (1, 0), (1, 1)]) / 10
    outlines = np.array([square + np.array([179.95, 0]), square - (180, 0)])
    assert merged_km2(edges_of(outlines, np.zeros(2, int)), 1) == pytest.approx([1.5 * true_km2([square])], rel=0.005)
