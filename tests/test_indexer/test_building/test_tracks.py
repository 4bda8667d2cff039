"""The tracker on simulated detections, where the true objects are known."""

import numpy as np
import pytest

from indexer.building.tracks import Tracker
from retrieval.models.protocol import unit
from retrieval.models.region.detections import Detections

RED, WHITE, PERSON = np.eye(3)


def track(seen, seconds, step=0.2):
    """`seen(time)` lists that frame's detections, each as (box, confidence, vector)."""
    tracker = Tracker()
    for time in np.arange(0, seconds, step).round(3).tolist():
        boxes, confidences, vectors = zip(*found, strict=True) if (found := seen(time)) else ((), (), ())
        tracker.update(
            time, Detections(np.reshape(boxes, (-1, 4)), np.array(confidences), np.reshape(vectors, (-1, 3)))
        )
    return tracker.tracks()


def box_at(x, y=0, width=40.0, height=20.0):
    return np.array([x, y, x + width, y + height])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("metres_per_second", [8, 25])
def test_dense_traffic_in_perspective_is_counted_despite_a_noisy_detector(seed, metres_per_second):
    """Three lanes each way, seen from a bridge, with a sixth of the detections weak or missing, and false ones."""
    random = np.random.default_rng(seed)
    cars = [
        (lane, start, unit(1 + random.normal(size=3) / 2))
        for lane in (-3, -2, -1, 1, 2, 3)
        for start in np.cumsum(random.uniform(1.5, 4, 8))
    ]

    def seen(time):
        found = []
        for lane, start, vector in cars:
            travelled = metres_per_second * (time - start)
            scale = 1000 / (80 - travelled if lane > 0 else 15 + travelled)
            if 0 <= travelled <= 65 and (luck := random.random()) > 0.08:
                box = scale * (box_at(3.5 * lane, 6, 1.8, 1.6) + random.normal(size=4) * 0.06)
                found.append((box, 0.2 if luck < 0.16 else 0.8, unit(vector + random.normal(size=3) / 10)))
        return [*found, (box_at(*random.uniform(-900, 900, 2)), 0.4, unit(random.normal(size=3)))]

    assert len(track(seen, 42)) == pytest.approx(len(cars), rel=0.1)


def test_a_car_that_moves_more_than_its_length_between_frames_is_one_track():
    [car] = track(lambda time: [(box_at(250 * time), 0.9, RED)], 2)
    assert len(car.times) == 10


def test_alike_buses_in_frames_far_apart_are_not_merged_and_a_parked_car_is():
    tracks = track(lambda time: [(box_at(6 * time), 0.9, RED), (box_at(0, 100), 0.8, WHITE)], 15, step=5)
    assert sorted(one.times for one in tracks) == [[0], [0, 5, 10], [5], [10]]


def test_a_parked_car_that_traffic_hides_is_counted_once():
    def seen(time):
        return [(box_at(30 * time - 200, -10, 150, 50), 0.9, RED)] + [(box_at(0), 0.9, WHITE)] * (not 3 < time < 8)

    assert sorted(one.vector.argmax() for one in track(seen, 12)) == [0, 1]


def test_cars_that_stop_in_turn_at_one_line_are_not_merged():
    def seen(time):
        phase = time % 10
        return [(box_at(60 * (min(phase - 2, 0) + max(phase - 6, 0))), 0.9, RED)] if phase < 8 else []

    assert len(track(seen, 30)) == 3


def test_a_trucks_cab_is_not_a_second_object_but_a_rider_is():
    def with_part(vector):
        return lambda time: [(box_at(50 * time, 0, 90, 40), 0.9, RED), (box_at(50 * time, 0, 30, 40), 0.5, vector)]

    assert (len(track(with_part(RED), 2)), len(track(with_part(PERSON), 2))) == (1, 2)


def test_weak_detections_continue_a_track_but_start_none():
    def seen(time):
        return [(box_at(50 * time), 0.15 if 1 < time < 4 else 0.9, RED), (box_at(0, 100), 0.15, WHITE)]

    [car] = track(seen, 5)
    assert len(car.times) == 25


def test_background_that_is_confident_now_and_then_is_no_object():
    def seen(time):
        return [(box_at(0), 0.45 if time % 1 < 0.1 else 0.2, WHITE), (box_at(0, 100), 0.45, RED)]

    assert [one.vector.argmax() for one in track(seen, 20)] == [0]


def test_a_passing_car_does_not_take_over_a_parked_cars_track_after_a_stray_box():
    def seen(time):
        parked = [] if 4.1 < time < 5 else [(box_at(0, width=75 if time == 4 else 40), 0.7, WHITE)]
        return parked + [(box_at(100 * (time - 4.2), 25), 0.9, WHITE)] * (time > 4.1)

    assert [{box[1] for box in one.boxes} for one in track(seen, 7)] == [{0}, {25}]
