"""Indexing videos with objects. A detector of coloured rectangles stands in for the region model."""

import csv
import io

import av
import numpy as np
import pytest
from scipy import ndimage

from indexer import build
from indexer.building import video
from indexer.building.executors import Models
from retrieval import Collection
from retrieval.exports import to_csv
from retrieval.models.region.detections import Detections
from retrieval.search.details import details_of

RATE = 10


class RectangleDetector:
    """Red ones are cars, and blue ones trucks."""

    def __init__(self):
        self.calls = 0

    def find(self, image, *_):
        self.calls += 1
        pixels = np.asarray(image.read(None, (image.width, image.height)), float)
        found = ndimage.find_objects(ndimage.label(np.ptp(pixels, axis=2) > 128)[0])
        boxes = np.reshape([(x.start, y.start, x.stop, y.stop) for y, x in found], (-1, 4)).astype(float)
        return Detections(
            boxes, np.full(len(boxes), 0.9), np.eye(3)[[pixels[box].mean((0, 1)).argmax() for box in found]]
        )

    def best_descriptions(self, vectors, descriptions):
        return (vectors @ descriptions.T).argmax(1)

    def embed_texts(self, texts):
        return np.array([[text.startswith("a car,"), 0, text.startswith("a truck,")] for text in texts], float)


@pytest.fixture
def detector(monkeypatch):
    monkeypatch.setattr(Models, "region", stand_in := RectangleDetector())
    return stand_in


def left_edge(time, enters):
    return round(60 * (time - enters))


def write_video(path, seconds, vehicles, start=None):
    """A vehicle is (channel, top, the second at which it enters). It takes four seconds to cross."""
    with av.open(path, "w") as file:
        file.metadata.update({"creation_time": start} if start else {})
        stream = file.add_stream("mpeg4", rate=RATE, width=288, height=96, bit_rate=2_000_000)
        for step in range(seconds * RATE):
            frame = np.full((96, 288, 3), 20, np.uint8)
            for channel, top, enters in vehicles:
                if 0 <= (x := left_edge(step / RATE, enters)) <= 240:
                    frame[top : top + 20, x : x + 40, channel] = 240
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())


def regions(collection, **filters):
    return sorted(collection.search(target="regions", min_confidence=0.01, k=99, **filters), key=lambda hit: hit.id)


@pytest.mark.parametrize("every", [None, 5, 0.3])
def test_each_vehicle_is_one_region_however_few_frames_are_indexed(folder, sky, detector, every):
    write_video(folder / "a.mp4", 11, [(0, 10, 0), (2, 60, 1), (0, 10, 5)])
    build(folder, sky, regions=True, every=every)
    with Collection.open(sky) as collection:
        seen = [(hit.label, hit.first_seen, hit.last_seen) for hit in regions(collection)]
    expected = [("car", 0, 4), ("truck", 1, 5), ("car", 5, 9)]
    assert seen == [(label, *(pytest.approx(time, abs=0.21) for time in times)) for label, *times in expected]


def test_a_frames_count_agrees_with_its_details_whose_boxes_are_where_the_objects_are(folder, sky, detector):
    entries = (0, 1.4, 3)
    write_video(folder / "a.mp4", 9, [(0, 10, enters) for enters in entries])
    build(folder, sky, regions=True)
    with Collection.open(sky) as collection, collection.reading() as reader:
        counts = {hit.time: hit.count for hit in collection.search(at_least="car:1", k=99)}
        frames = collection.search("road", k=99)
        assert sorted(frame.time for frame in frames) == list(range(9))
        for frame in frames:
            edges = [left_edge(frame.time, enters) for enters in entries if 0 <= frame.time - enters <= 4]
            assert [hit.box[0] for hit in details_of(reader, frame.id).objects] == pytest.approx(edges, abs=2)
            assert counts.get(frame.time, 0) == len(edges)


def test_hits_and_date_filters_follow_the_clock_past_midnight(folder, sky, detector):
    write_video(folder / "a.mp4", 6, [(0, 10, 0), (2, 60, 4)], start="2024-05-31T23:59:57Z")
    build(folder, sky, regions=True)
    with Collection.open(sky) as collection:
        rows = list(csv.DictReader(io.StringIO(to_csv(regions(collection)))))
        assert [(row["date"], row["first_seen"]) for row in rows] == [
            ("2024-05-31T23:59:57+00:00", "0.0"),
            ("2024-06-01T00:00:01+00:00", "4.0"),
        ]
        assert [hit.label for hit in regions(collection, after="2024-06-01")] == ["truck"]
        assert sorted(hit.time for hit in collection.search("road", before="2024-05-31")) == [0, 1, 2]


def test_a_video_is_decoded_once_and_still_frames_are_not_searched(folder, sky, detector, monkeypatch):
    write_video(folder / "a.mp4", 20, [(0, 10, 8)])
    opened, frames = [], video.frames
    monkeypatch.setattr(video, "frames", lambda *arguments: opened.append(arguments) or frames(*arguments))
    assert build(folder, sky, regions=True)["regions"] == 1
    assert len(opened) == 1
    assert detector.calls <= 4 * 5 + 3  # Of 100 samples, those of the four seconds with motion, and one each side.


def test_objects_added_later_are_the_same_and_a_replaced_video_leaves_no_boxes(folder, sky, detector):
    write_video(folder / "a.mp4", 5, [(0, 10, 0), (2, 60, 1)])
    build(folder, sky), build(folder, sky, regions=True), build(folder, other := sky.with_name("b.sky"), regions=True)
    with Collection.open(sky) as later, Collection.open(other) as at_once:
        assert [(hit.box, hit.last_seen) for hit in regions(later)] == [(h.box, h.last_seen) for h in regions(at_once)]
        write_video(folder / "a.mp4", 5, [])
        build(folder, sky)
        with later.reading() as reader:
            assert reader.catalog.value("SELECT count(*) FROM track_boxes") == 0
