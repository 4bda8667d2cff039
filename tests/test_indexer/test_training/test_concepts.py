"""Labels from captions, class names and boxes, and the imagery that is made up from labelled images."""

import numpy as np
import pytest
import torch

from indexer.training.scene import synthesis
from indexer.training.scene.concepts import Concepts
from indexer.training.scene.words import choose_vocabulary
from retrieval.models.scene.vocabulary import Vocabulary


@pytest.fixture(scope="module")
def concepts():
    return Concepts.common()


def values(concepts, label, *names):
    return pytest.approx([label[concepts.ids[name]] for name in names], nan_ok=True)


def test_no_wording_belongs_to_two_concepts(concepts):
    assert all(concepts.find(text) == id for id, texts in enumerate(concepts.wordings) for text in texts)


def test_the_longest_wording_in_a_caption_counts(concepts):
    named = concepts.mentioned("Cars are parked near two baseball fields.")
    assert named == [concepts.ids["cars"], concepts.ids["baseball"]]


def test_a_concept_is_as_strong_as_the_captions_agree_on_it(concepts):
    label = concepts.label_of_captions(["a marina"] * 4 + ["a marina and a tree"])
    assert values(concepts, label, "harbor", "water", "trees", "ship", "desert") == [1, 0.7, 1 / 3, np.nan, 0]


def test_the_classes_of_one_folder_rule_each_other_out(concepts):
    assert values(concepts, concepts.label_of_class("pasture", ["pasture"]), "farmland") == [0.7]
    assert values(concepts, concepts.label_of_class("pasture", ["pasture", "farmland"]), "farmland") == [0]


def test_classes_that_are_new_or_synonyms_get_concepts_of_their_own(concepts):
    wider = concepts.with_classes(["jet", "airliner", "zorble", "forest"])
    assert len({wider.find(name) for name in ("jet", "airliner", "zorble", "airplane")}) == 4
    assert wider.find("forest") == wider.find("woods")


def test_boxes_say_nothing_of_other_classes_or_of_objects_too_small_to_see(concepts):
    label = concepts.label_of_boxes(["airliner"] * 3, ["car"], ["airliner", "car", "ship"])
    assert values(concepts, label, "airplane", "cars", "ship", "forest") == [1, np.nan, 0, np.nan]


def test_a_mosaics_label_follows_the_chips_in_it():
    chips = torch.tensor([0, 255], dtype=torch.uint8).view(2, 1, 1, 1).expand(2, 16, 16, 3)
    for seed in range(8):
        torch.manual_seed(seed)
        pixels, label = synthesis.mosaic(chips, torch.eye(2), 0, 48)
        assert float(label[1]) == pytest.approx(min(1, synthesis.PART_GAIN * float(pixels.mean()) / 255), abs=0.02)


def test_captioned_images_are_never_joined_or_clouded():
    torch.manual_seed(0)
    labels, captioned = torch.eye(201)[:200], torch.arange(200) < 100
    batch = synthesis.Batch(torch.rand(200, 32, 32, 3) * 255, labels.clone(), torch.eye(200), torch.zeros(200).bool())
    changed = (synthesis.vary(batch, captioned, cloud=200).labels != labels).any(1)
    assert not changed[captioned].any()
    assert changed[~captioned].sum() > 10
    assert batch.labels[:, 200].any()


def test_a_full_vocabulary_gives_up_inflections_that_no_text_needs():
    known = Vocabulary(["boat", "boats", "river", "rivers", "new", "news"])
    words = choose_vocabulary(known, ["two rivers"], ["quay"], min_count=2, max_words=1)
    assert words.whole_words == ["boat", "river", "rivers", "new", "news", "quay"]
    assert words.encode("boats") == words.encode("boat")
    assert len(words.encode("zq")) == 2
