import numpy as np
import pytest

from retrieval.models.region.classes import Taxonomy
from retrieval.models.region.detections import Detections
from retrieval.models.region.plausibility import fits_neighbours, is_part, is_stranded

TAXONOMY = Taxonomy(
    {}, {"car": "vehicle"}, metres={"car": [2, 8], "harbor": [15, 3000]}, overhead=["harbor"], on_water=["ship"]
)


def found(*things):
    """Each thing is a label, a side and a confidence. All share one corner."""
    labels, sides, confidences = map(np.array, zip(*things, strict=True))
    return Detections(np.outer(sides, [0, 0, 1, 1]), confidences, np.empty((len(things), 0))), labels


@pytest.mark.parametrize(
    ("things", "kept"),
    [
        ([("car", 400, 0.9), ("harbor", 200, 0.6), ("car", 12, 0.5)], [True, False, True]),
        ([("car", 20, 0.9), ("harbor", 200, 0.6)], [True, True]),
        ([("harbor", 200, 0.9), ("car", 400, 0.6)], [True, True]),
        ([("car", 400, 0.4), ("harbor", 200, 0.35)], [True, True]),
    ],
)
def test_a_sure_vehicle_rules_out_a_harbor_of_its_own_size(things, kept):
    assert fits_neighbours(*found(*things), TAXONOMY).tolist() == kept


def test_only_a_vehicle_or_an_overhead_class_is_part_of_a_near_vehicle():
    things = [("car", 400, 0.9), ("car", 90, 0.8), ("harbor", 90, 0.7), ("person", 90, 0.6), ("number plate", 40, 0.5)]
    assert is_part(*found(*things), TAXONOMY, zoom=1).tolist() == [False, True, True, False, False]


@pytest.mark.parametrize(
    ("neighbour", "gap", "length", "stranded"),
    [("car", 30, 25, True), ("ship", 30, 25, False), ("car", 300, 25, False), ("car", 30, 200, False)],
)
def test_only_a_small_ship_close_among_vehicles_is_stranded(neighbour, gap, length, stranded):
    row = [[x, 0, x + 10, 20] for x in gap * np.array([-2, -1, 1, 2, 3])]
    things = Detections(np.array([[0, 0, 10, length], *row]), np.full(6, 0.5), np.empty((6, 0)))
    assert is_stranded(things, np.array(["ship", *[neighbour] * 5]), TAXONOMY).tolist() == [stranded] + [False] * 5
