import json
import shutil

import pytest

from indexer import annotate, build
from retrieval import Collection, SkyseekError
from tests.generated_data import save


def test_taught_objects_take_their_label_and_the_rest_keep_the_models(skyseek, folder, sky, tmp_path):
    save(folder / "cars.png", 1, "parking_lot", 256)
    build(folder, sky, regions=True)
    with Collection.open(sky, "cpu") as collection:
        first, second, *_ = collection.search(target="regions", min_confidence=0.5)
        collection.teach("my taxi", yes=first.id, no=second.id)
        members = collection.search(label="my taxi", min_confidence=0.5, k=999)
        everything = collection.search(target="regions", min_confidence=0.5, k=999)
    skyseek("annotate", folder, "-o", tmp_path / "labels.json", "--taught", sky)
    coco = json.loads((tmp_path / "labels.json").read_text())
    taxis = [one["bbox"][:2] for one in coco["annotations"] if one["category_id"] == len(coco["categories"])]
    assert coco["categories"][-1]["name"] == "my taxi"
    assert 0 < len(members) == len(taxis) < len(coco["annotations"]) == len(everything)
    assert all(pytest.approx(list(hit.box[:2]), abs=1) in taxis for hit in members)


def test_a_class_of_images_is_written_as_its_members_tiles(mosaic, folder, sky, tmp_path):
    with Collection.open(shutil.copytree(mosaic[2], sky), "cpu") as collection:
        collection.teach("woods", yes=[hit.id for hit in collection.search("a forest", k=2)])
        members = collection.search(label="woods", k=999)
    [image] = annotate(mosaic[0].parent, tmp_path / "labels.json", taught=sky)
    assert [(tuple(one.box), one.score) for one in image.objects] == [(hit.box, hit.probability) for hit in members]
    save(folder / "other.png")
    with pytest.raises(SkyseekError, match="has members only in"):
        annotate(folder, tmp_path / "other.json", taught=sky)
