"""Vectors as arrays and as GeoParquet, read back by the tools that they are for."""

import io

import geopandas
import numpy as np
import pyarrow.parquet as pq
import pytest
import rasterio
import shapely
from rasterio.transform import from_origin

from indexer import build
from retrieval import Collection, vectors
from tests.generated_data import bands_of, save, scene, stored, write_raster
from webui.app import create_app


def test_arrays_hold_the_stored_vectors_of_what_passes(collection, sample_sky):
    expected = {id: vector for id, ((path, *_), vector) in stored(sample_sky).items() if "forest" in path}
    ids, values = collection.vectors(path="*forest*")
    assert ids.tolist() == list(expected)
    assert values.tolist() == np.array(list(expected.values())).tolist()


def test_geopandas_reads_each_tile_in_its_place(skyseek, mosaic, tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "ROWS_PER_GROUP", 10)
    skyseek("export", mosaic[2], "-o", path := tmp_path / "a.parquet")
    expected = stored(mosaic[2])
    assert pq.ParquetFile(path).num_row_groups == -(-len(expected) // 10)
    with rasterio.open(mosaic[0]) as file:
        frame = geopandas.read_parquet(path).to_crs(file.crs)
        assert frame.id.tolist() == list(expected)
        for row in frame.itertuples():
            (name, box, _), vector = expected[row.id]
            assert (row.path, tuple(row.box), row.vector.tolist()) == (name, box, vector.tolist())
            place = shapely.affinity.affine_transform(shapely.box(*box), file.transform.to_shapely())
            assert row.geometry.hausdorff_distance(place) < 1e-3


def test_items_with_and_without_a_place_share_a_file(folder, sky, tmp_path):
    write_raster(folder / "a.tif", bands_of(scene()), crs="EPSG:32660", transform=from_origin(790e3, 100e3, 1000, 1000))
    save(folder / "b.jpg")
    build(folder, sky, tile=0)
    with Collection.open(sky) as collection:
        assert collection.export(tmp_path / "both.parquet") == 2
        assert collection.export(tmp_path / "plain.parquet", path="b.jpg") == 1
        assert collection.export(tmp_path / "none.parquet", path="c.jpg") == 0
    shapes = geopandas.read_parquet(tmp_path / "both.parquet").set_index("path").geometry
    assert (shapes["a.tif"].geom_type, shapes["b.jpg"]) == ("MultiPolygon", None)
    plain = pq.read_table(tmp_path / "plain.parquet")
    assert "geometry" not in plain.column_names
    assert not plain.schema.metadata
    assert len(pq.read_table(tmp_path / "none.parquet")) == 0


def test_exported_regions_rank_as_a_search_does(regions_sky, tmp_path):
    with Collection.open(regions_sky) as collection:
        collection.export(path := tmp_path / "a.parquet", "regions")
        frame = pq.read_table(path).to_pandas().set_index("id")
        for hit in collection.search(like=frame.index[0], target="regions"):
            cosine = frame.vector[hit.id] @ frame.vector.iloc[0]
            assert (frame.label[hit.id], cosine * frame.confidence[hit.id]) == (
                hit.label,
                pytest.approx(hit.score, abs=5e-3),
            )


def test_export_replaces_a_file_only_when_forced(skyseek, sample_sky, tmp_path):
    (path := tmp_path / "a.parquet").write_text("mine")
    assert "--force" in skyseek("export", sample_sky, "-o", path, fails=True).stderr
    assert path.read_text() == "mine"
    skyseek("export", sample_sky, "-o", path, "--force", "--in", "captions", "--split", "test")
    assert len(pq.read_table(path)) == 55


def test_http_exports_all_that_passes_or_the_hits_of_a_search(collection):
    client = create_app(collection).test_client()

    def exported(parameters):
        return pq.read_table(io.BytesIO(client.get(f"/api/export?format=parquet{parameters}").data)).to_pydict()

    assert len(exported("")["id"]) == 110
    assert exported("&split=test")["id"] == collection.vectors(split="test").ids.tolist()
    assert exported("&q=boats&k=3")["score"] == [hit.score for hit in collection.search("boats", 3)]
