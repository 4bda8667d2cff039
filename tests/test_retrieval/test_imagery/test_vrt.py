import pytest
import rasterio
import rasterio.shutil

from retrieval.errors import ImageError
from retrieval.imagery.open import open_image
from tests.generated_data import difference, write_raster
from tests.generated_imagery import (
    IMAGE,
    RGB,
    shown,
)
from tests.web_server import WebServer


def test_a_vrt_reads_local_files_only_and_never_as_an_upload(tmp_path):
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", RGB), vrt := tmp_path / "a.vrt", driver="VRT")
    assert difference(shown(vrt), IMAGE) < 1
    with pytest.raises(ImageError, match="only from a local disk"):
        open_image(vrt.read_bytes())
    vrt.write_text(vrt.read_text().replace("a.tif", "/vsizip/none.zip/a.tif"))
    with pytest.raises(ImageError, match="not a local file"):
        open_image(vrt)


def write_vrt(path, sources):
    band = f'<VRTRasterBand dataType="Byte">{sources}</VRTRasterBand>'
    path.write_text(f'<VRTDataset rasterXSize="96" rasterYSize="96">{band}</VRTDataset>')
    return path


def source(name, relative=1):
    return f'<SimpleSource><SourceFilename relativeToVRT="{relative}">{name}</SourceFilename></SimpleSource>'


@pytest.fixture
def server(tmp_path):
    with WebServer(write_raster(tmp_path / "served/a.tif", RGB).parent) as running:
        yield running


@pytest.mark.parametrize(
    "sources",
    [
        source("/vsicurl/URL", 0),
        source("URL", 0),
        source("vrt://URL"),
        source("/vsicurl/URL", 0).lower().replace("url<", "URL<"),
        '<SimpleSource SourceFilename="/vsicurl/URL"/>',
        '<SimpleSource xmlns="x"><SourceFilename>URL</SourceFilename></SimpleSource>',
        "<Overview><SourceFilename>URL</SourceFilename></Overview>",
    ],
)
@pytest.mark.parametrize("inner", [None, "inner.vrt", "inner.dat", "inner.tif"])
def test_an_address_in_a_vrt_is_refused_however_it_is_nested(tmp_path, server, sources, inner):
    sources = sources.replace("URL", f"{server.url}/a.tif")
    if inner:
        write_vrt(tmp_path / inner, sources)
    with pytest.raises(ImageError, match="not a local file"):
        shown(write_vrt(tmp_path / "outer.vrt", source(inner) if inner else sources))
    assert not server.requests


@pytest.mark.parametrize("behind_a_vrt", [False, True])
@pytest.mark.parametrize("kind", ["a.tif.ovr", "a.tif.msk", "a.tif.aux.xml", "tag"])
def test_an_address_in_a_sidecar_or_a_tag_is_refused(tmp_path, server, kind, behind_a_vrt):
    path, address = write_raster(tmp_path / "a.tif", RGB), f"{server.url}/a.tif"
    if kind == "tag":
        with rasterio.open(path, "r+") as dataset:
            dataset.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=address)
    elif kind.endswith("xml"):
        metadata = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{address}</MDI></Metadata>'
        (tmp_path / kind).write_text(f"<PAMDataset>{metadata}</PAMDataset>")
    else:
        write_vrt(tmp_path / kind, source(address, 0))
    with pytest.raises(ImageError, match="overviews"):
        shown(write_vrt(tmp_path / "a.vrt", source("a.tif")) if behind_a_vrt else path)
    assert not server.requests


@pytest.mark.parametrize("inner", ["tiles.xml", "warped.vrt"])
def test_a_map_service_is_no_source(tmp_path, server, inner):
    options = '<GDALWarpOptions><SourceDataset relativeToVRT="1">tiles.xml</SourceDataset></GDALWarpOptions>'
    band = '<VRTRasterBand dataType="Byte" subClass="VRTWarpedRasterBand"/>'
    (tmp_path / "warped.vrt").write_text(
        f'<VRTDataset rasterXSize="9" rasterYSize="9" subClass="VRTWarpedDataset">{band}{options}</VRTDataset>'
    )
    (tmp_path / "tiles.xml").write_text(f"<GDAL_WMTS><GetCapabilitiesUrl>{server.url}</GetCapabilitiesUrl></GDAL_WMTS>")
    with pytest.raises(ImageError, match="not an image"):
        shown(write_vrt(tmp_path / "a.vrt", source(inner)))
    assert not server.requests


def test_nested_vrts_may_not_multiply_their_reads(tmp_path):
    write_raster(tmp_path / "0", RGB)
    for level in range(1, 6):
        write_vrt(tmp_path / str(level), source(level - 1) * 10)
    assert difference(shown(tmp_path / "2")[..., :1], RGB[0, ..., None]) == 0
    with pytest.raises(ImageError, match="100,000 reads"):
        open_image(tmp_path / "5")


def test_a_flat_vrt_may_repeat_one_source_any_number_of_times(tmp_path):
    write_raster(tmp_path / "a.tif", RGB)
    with open_image(write_vrt(tmp_path / "a.vrt", source("a.tif") * 1100)) as image:
        assert image.width == 96


def test_a_vrt_that_names_itself_is_refused(tmp_path):
    with pytest.raises(ImageError, match="loop"):
        open_image(write_vrt(tmp_path / "a.vrt", source("a.vrt")))


def test_a_warped_vrt_and_external_overviews_are_read(tmp_path):
    path = write_raster(tmp_path / "a.tif", RGB)
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2])
    with rasterio.open(path) as dataset, rasterio.vrt.WarpedVRT(dataset) as warped:
        rasterio.shutil.copy(warped, tmp_path / "a.vrt", driver="VRT")
    assert (tmp_path / "a.tif.ovr").exists()
    assert difference(shown(tmp_path / "a.vrt"), IMAGE) == 0
