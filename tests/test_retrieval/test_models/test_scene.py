import string

import numpy as np
import pytest
import torch
from nltk.tokenize import wordpunct_tokenize

from retrieval.errors import ModelError
from retrieval.models.archive import Archive, write_archive
from retrieval.models.protocol import unit
from retrieval.models.registry import find_model, load_scene_model
from retrieval.models.scene.saliency import fuse
from retrieval.models.scene.spelling import read
from retrieval.models.scene.torch_runner import ImageRunner, load_network
from retrieval.models.scene.vocabulary import Vocabulary, split_words
from tests.generated_data import scene


@pytest.fixture(scope="module")
def archive():
    return find_model(None, "scene").archive()


@pytest.fixture(scope="module")
def model():
    return load_scene_model(find_model(None, "scene"), "cpu")


@pytest.fixture(scope="module")
def pixels():
    return np.stack([scene(seed, size=160) for seed in range(6)])


def test_fusion_matches_an_example_worked_from_the_formulas():
    def row(*values):
        return torch.tensor(values).reshape(1, 1, 1, 3)

    scales = [row(1.0, 2.0, 3.0), row(4.0, 5.0, 6.0), row(7.0, 8.0, 9.0)]
    # Each map is salient in one cell: the masks are 011, 101 and 110.
    saliencies = [row(0.9, 0.1, 0.5), row(0.2, 1.0, 0.4), row(0.5, 0.0, 1.0)]
    expected = [
        [1.9, 2.2, 4.5],  # f1 = a1·v1 + v1
        [4.0, 10.0, 8.4],  # f2 = a2·(m1·v2) + v2
        [10.5, 8.0, 18.0],  # f3 = a3·(m2·v3) + v3
        [1.9, 2.0, 4.5],  # b1 = a1·(m2·v1) + v1
        [4.8, 10.0, 6.0],  # b2 = a2·(m3·v2) + v2
        [10.5, 8.0, 18.0],  # b3 = a3·v3 + v3
    ]
    assert fuse(scales, saliencies, 0.8)[0, :, 0].numpy() == pytest.approx(np.array(expected))
    assert fuse(scales, saliencies, 0.8, "none")[0, 1, 0].tolist() == pytest.approx([4.8, 10.0, 8.4])


def test_the_mask_fires_in_the_bundled_model(archive, pixels):
    encoder, maps = load_network(archive).image, []
    for cbam in encoder.weights.attention:
        cbam.register_forward_hook(lambda _module, _inputs, saliency: maps.append(saliency))
    encoder(torch.from_numpy(pixels))
    assert len(maps) == 3
    assert all(0.01 < (saliency[..., 1:-1, 1:-1] > 0.8).float().mean() < 0.3 for saliency in maps)


def test_the_cpu_graphs_agree_with_the_torch_definition(archive, model, pixels):
    network = load_network(archive)
    with torch.no_grad():
        images = unit(network.image(torch.from_numpy(pixels)).mean((2, 3)).numpy())
        short, long = model.vocabulary.encode("boats"), model.vocabulary.encode("many cars parked near a road")
        texts = unit(network.text(torch.tensor([short + [0] * 5, long]), torch.tensor([1, 6])).numpy())
    assert (images * model.embed_images(pixels)).sum(1).min() > 0.995
    assert model.embed_texts(["boats", "many cars parked near a road"]) == pytest.approx(texts, abs=1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_torch_runner_agrees_with_the_cpu_graph(archive, model, pixels, device):
    vectors = unit(ImageRunner(archive, device)(pixels))
    assert (vectors * model.embed_images(pixels)).sum(1).min() > 0.995


def test_a_vector_does_not_depend_on_its_batch(model, pixels):
    assert model.embed_images(pixels)[4] == pytest.approx(model.embed_images(pixels[4:5])[0], abs=1e-6)
    texts = ["a river", "green trees", "a long bridge over a wide river"]
    assert model.embed_texts(texts)[1] == pytest.approx(model.embed_texts(texts[1:2])[0], abs=1e-6)


def test_an_unknown_word_is_matched_by_stem_or_else_left_out():
    vocabulary = Vocabulary(["a", "boat", "docked", "floor"])
    assert vocabulary.encode("A BOATS docking, flood!") == [0, 1, 2]
    assert vocabulary.encode("a flood") == []


def test_an_unknown_word_is_spelt_with_the_fewest_words_and_pieces():
    vocabulary = Vocabulary(["river", "bank", "#a", "#b", "#k", "#n", "#s", "#an"])
    assert [vocabulary.words[id] for id in vocabulary.encode("riverbanks ban")] == ["river", "bank", "#s", "#b", "#an"]
    assert vocabulary.encode("机场") == []


def test_only_what_is_no_word_is_corrected():
    vocabulary = Vocabulary(["a", "floor", "parking", "lot", "airplane", "tennis", "court", "tenis"])
    reading = read("A parkng lot, airplain, flood, tenniscourt qqqq", vocabulary)
    assert reading.text == "a parking lot airplane tennis court"
    assert reading.unknown == {"flood": ["floor"], "qqqq": []}
    assert read("tennnis", vocabulary).corrected == {"tennnis": "tennis"}


def test_a_rare_real_word_is_read_as_pieces_but_gibberish_is_left_out():
    reading = read("isthmus qqqq", Vocabulary([f"#{letter}" for letter in string.ascii_lowercase]))
    assert (reading.text, reading.guessed, list(reading.unknown)) == ("isthmus", ["isthmus"], ["qqqq"])


@pytest.mark.parametrize("text", ["two planes .", "T-junction, near l'eau!", "机场 1", "a ?! b", "“it’s”—«ok»", ""])
def test_words_are_nltks(text):
    assert split_words(text) == [token for token in wordpunct_tokenize(text.lower()) if token.isalnum()]


def test_what_is_not_a_model_of_the_right_kind_is_refused(tmp_path):
    (junk := tmp_path / "junk").write_text("hello")
    write_archive(newer := tmp_path / "newer", {"format": 99}, {})
    with pytest.raises(ModelError, match="not a skyseek model"):
        find_model(junk, "scene")
    with pytest.raises(ModelError, match="Upgrade"):
        Archive.open(newer)
    with pytest.raises(ModelError, match="is a region model"):
        find_model(find_model(None, "region").file, "scene")
    with pytest.raises(ModelError, match="no such model"):
        find_model(tmp_path / "absent", "scene")
