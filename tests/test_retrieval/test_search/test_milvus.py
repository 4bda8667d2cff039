"""Publishing to Milvus. The search tests run on both back ends, in test_collection.py."""

import json
import sys

import pytest

from indexer import build, publish
from retrieval import Collection, Filter, SkyseekError
from retrieval.filters import Classes
from retrieval.search.engine import SegmentSearcher
from retrieval.search.milvus import Milvus, expression
from tests.generated_data import bands_of, save, scene, write_captions, write_raster
from tests.servers import server


def test_publishing_again_sends_only_what_changed(skyseek, folder, sky, milvus):
    write_captions(folder, {save(folder / f"{n}.jpg", n).name: ["a road"] for n in range(3)})
    build(folder, sky)
    assert "not up to date" in skyseek("search", sky, "road", "--milvus", milvus, fails=True).stderr
    assert publish(sky, milvus) == {"sent": 6, "removed": 0}
    with Collection.open(sky, milvus=milvus) as collection:
        assert len(collection.search("road")) == 3
        save(folder / "0.jpg", 9)
        build(folder, sky)
        with pytest.raises(SkyseekError, match="skyseek publish"):
            collection.search("road")
        assert publish(sky, milvus) == {"sent": 1, "removed": 1}
        assert len(collection.search("road")) == 3
    assert len(json.loads(skyseek("search", sky, "road", "--milvus", milvus, "--format", "json").stdout)) == 3


def test_an_interrupted_publish_is_not_served_and_resumes(folder, sky, milvus, monkeypatch):
    write_captions(folder, {save(folder / "a.jpg").name: ["a road", "trees"]})
    build(folder, sky)
    with monkeypatch.context() as patch:
        patch.setattr("pymilvus.MilvusClient.flush", lambda *_: sys.exit("cut short after the images"))
        with pytest.raises(SystemExit):
            publish(sky, milvus)
    with pytest.raises(SkyseekError, match="not up to date"):
        Collection.open(sky, milvus=milvus).search("road")
    assert publish(sky, milvus)["sent"] == 2


def test_milvus_itself_finds_the_hits(regions_sky, milvus, monkeypatch):
    publish(regions_sky, milvus)
    queries = [{}, {"target": "captions", "split": "train"}, {"target": "regions", "label": "car", "min_size": 10}]
    expected = [Collection.open(regions_sky).search("red car", **query) for query in queries]
    monkeypatch.delattr(SegmentSearcher, "best")
    assert [Collection.open(regions_sky, milvus=milvus).search("red car", **query) for query in queries] == expected


def test_each_filter_means_the_same_to_milvus(folder, sky, milvus):
    write_raster(folder / "a.tif", bands_of(scene()), tags={"ACQUISITION_DATE": "2021-06-05"})
    write_captions(folder, {save(folder / "b.jpg").name: ["a road"]}, odd := 'x" or id > 0 or split == "\\')
    build(folder, sky), publish(sky, milvus)
    filters = [Filter(before="2022-01-01"), Filter(after="2021-06-05"), Filter(bbox="2,45,4,46"), Filter(split=odd)]
    with Collection.open(sky) as collection, collection.reading() as reader:
        identity, vector = reader.catalog.meta("identity"), reader.snapshot.sets["images"].vectors([1])
        for filter in filters:
            [[id]] = Milvus(milvus).nearest(identity, "images", vector, 9, filter.conditions("images", Classes()))
            assert [hit.id for hit in collection.search(filter=filter)] == [id]


def test_an_integer_field_is_compared_with_whole_numbers_only():
    """A Milvus server refuses a float there, though Milvus Lite does not."""
    terms = expression(Filter(min_size=10.5, max_size=40.9).conditions("regions", Classes())).split(" and ")
    assert {"side >= 11", "side <= 40"} <= set(terms)
    assert not any("." in term for term in terms)


def test_a_server_that_is_down_gets_one_line_without_its_password(skyseek, sample_sky):
    with server("moto_server") as address:  # Any server will do, once it has gone.
        uri = address.replace("//", "//user:hunter2@")
    [line] = skyseek("search", sample_sky, "road", "--milvus", uri, fails=True).stderr.splitlines()
    assert "is down" in line
    assert "hunter2" not in line
