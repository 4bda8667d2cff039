"""STAC items, static catalogues and an API for `WebServer` to serve."""

import json

import rasterio
import shapely
from rasterio.transform import from_origin
from rasterio.warp import transform_bounds

from tests.generated_data import bands_of, scene, write_raster

COG = "image/tiff; application=geotiff; profile=cloud-optimized"
CONFORMANCE = [f"https://api.stacspec.org/v1.0.0/{name}" for name in ("core", "item-search", "item-search#query")]


def write_item(folder, number, **changes):
    """Item N is a scene N km east of the first, taken on the first of month N + 1, with 10 N percent of cloud."""
    grid = from_origin(500_000 + 1000 * number, 5_000_000, 0.5, 0.5)
    path = write_raster(folder / f"{number}/visual.tif", bands_of(scene(number)), transform=grid, driver="COG")
    assets = {"thumbnail": {"href": "small.jpg", "roles": ["thumbnail"]}, "visual": {"href": "visual.tif", "type": COG}}
    return describe(path, number, **{"assets": assets} | changes)


def describe(raster, number, **changes):
    """Write the item of a raster beside it."""
    with rasterio.open(raster) as file:
        bounds = transform_bounds(file.crs, "EPSG:4326", *file.bounds)
    item = {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": f"scene-{number}",
        "collection": "scenes",
        "bbox": bounds,
        "geometry": shapely.box(*bounds).__geo_interface__,
        "properties": {"datetime": f"2023-{number + 1:02}-01T10:00:00Z", "eo:cloud_cover": 10 * number},
        "links": [],
        "assets": {"visual": {"href": raster.name, "type": COG}},
        **changes,
    }
    raster.with_name("item.json").write_text(json.dumps(item))
    return item


def write_collection(path, *hrefs, relation="item"):
    links = [{"rel": relation, "href": href} for href in hrefs]
    path.write_text(json.dumps({"type": "Collection", "stac_version": "1.0.0", "id": "scenes", "links": links}))


def add_api(server, items, method="POST", page_size=2):
    """An API that pages through `items` as the specification says, and ignores filters as some real ones do."""

    def feature(item):
        link = {"rel": "self", "href": f"{server.url}/{item['id'].removeprefix('scene-')}/item.json"}
        return item | {"links": [link]}

    def search(request):
        start = int((request.body or request.query).get("token", 0))
        end = start + page_size
        link = {"rel": "next", "href": f"{server.url}{request.path}?token={end}"}
        if request.method == "POST":
            link |= {"href": server.url + request.path, "method": "POST", "body": {"token": end}, "merge": True}
        features, links = [feature(item) for item in items[start:end]], [link] * (end < len(items))
        return {"type": "FeatureCollection", "features": features, "links": links, "numberMatched": len(items)}

    search_link = {"rel": "search", "href": f"{server.url}/search", "method": method, "type": "application/geo+json"}
    root = {"type": "Catalog", "stac_version": "1.0.0", "id": "api", "conformsTo": CONFORMANCE}
    links = [{"rel": "root", "href": server.url}, {"rel": "items", "href": f"{server.url}/collections/scenes/items"}]
    server.routes |= {
        "/": lambda _: root | {"links": [search_link] if method else []},
        "/collections/scenes": lambda _: {
            "type": "Collection",
            "stac_version": "1.0.0",
            "id": "scenes",
            "links": links,
        },
        "/collections/scenes/items": search,
        "/search": search,
    }
