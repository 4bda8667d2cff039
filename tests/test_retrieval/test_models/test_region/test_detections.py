import numpy as np
import pytest
import torch
from torchvision.ops import nms

from retrieval.models.region.detections import Detections, as_query, as_stored, from_stored


@pytest.mark.parametrize("seed", range(3))
def test_merging_is_non_maximum_suppression(seed):
    random = np.random.default_rng(seed)
    corners, confidences = random.uniform(0, 100, (400, 2)), random.random(400)
    found = Detections(np.hstack([corners, corners + random.uniform(10, 40, (400, 2))]), confidences, np.eye(400))
    expected = nms(torch.from_numpy(found.boxes), torch.from_numpy(confidences), 0.5)
    merged = Detections.merged([found.take(np.arange(150)), Detections.empty(400), found.take(np.arange(150, 400))])
    assert merged.vectors.argmax(1).tolist() == expected.tolist()


def test_only_confident_boxes_that_agree_move_an_objects_box():
    boxes = np.array([[0, 0, 100, 100], [10, 0, 110, 100], [0, 10, 100, 110], [300, 0, 310, 10.0]])
    voted = Detections(boxes, np.array([0.9, 0.6, 0.1, 0.2]), np.eye(4)).voted()
    assert voted.boxes == pytest.approx(np.array([[4, 0, 104, 100], [300, 0, 310, 10]]))
    assert voted.confidences.tolist() == [0.9, 0.2]


def test_a_stored_vector_scores_confidence_times_cosine():
    vectors = np.array([[0.6, 0.8]])
    stored = as_stored(vectors, np.array([0.5]))
    assert (np.linalg.norm(stored), (stored @ as_query(np.array([[1.0, 0]])).T).item()) == pytest.approx((1, 0.3))
    assert from_stored(stored) == pytest.approx(vectors)
