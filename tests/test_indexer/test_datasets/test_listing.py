def test_annotations_in_a_form_that_is_not_read_are_listed(dataset):
    found = dataset(["1.jpg", "captions.xlsx", "labels/1.geojson", "part-0.arrow", "notes.docx"])
    assert set(found.skipped) == {"captions.xlsx", "labels/1.geojson", "part-0.arrow"}


def test_label_files_of_an_unknown_layout_are_listed_beside_known_ones(dataset):
    known = {"a/1.jpg": "", "a/1.txt": "0 .5 .5 .1 .1", "classes.txt": "car"}
    found = dataset(known | {"b/2.jpg": "", "b/2.txt": "684,8,273,116,0,0,0,0", "b/2.jpg.xml": "<metadata/>"})
    assert found.likely_box_files() == ["a/1.txt", "b/2.txt"]
    assert list(found.boxes.images) == ["a/1.jpg"]
    assert found.skipped == {"b/2.txt": "no boxes in a known layout"}
