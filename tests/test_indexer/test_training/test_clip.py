"""CLIP-like models, as tiny random ones saved by their own libraries."""

import json
import os

import numpy as np
import open_clip
import pytest
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from indexer import build, evaluate, train
from indexer.fingerprints import among, perceptual_hashes, seen_by
from indexer.training.scene.adapting import TowerTask
from retrieval import Collection, SkyseekError
from retrieval.imagery.open import open_image
from retrieval.models.archive import Archive
from retrieval.models.protocol import unit
from retrieval.models.registry import find_model, load_scene_model, load_towers
from tests.fake_gpu import read_in_processes
from tests.generated_data import contents, save, scene, write_captions

WORDS = ["<pad>", "<unk>", "a", "harbor", "forest", "of", "trees", "<end>"]
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def save_tiny(family, folder):
    torch.manual_seed(0)
    text = {
        **TOWER,
        "vocab_size": 8,
        "max_position_embeddings": 12,
        "eos_token_id": 7,
        "bos_token_id": 1,
        "pad_token_id": 0,
    }
    config = getattr(transformers, f"{family}Config")(
        text_config=text, vision_config={**TOWER, "image_size": 32, "patch_size": 8}
    )
    getattr(transformers, f"{family}Model")(config).save_pretrained(folder)
    square = {"height": 32, "width": 32}
    sizes = {"size": {"shortest_edge": 32}, "crop_size": square} if family == "CLIP" else {"size": square}
    getattr(transformers, f"{family}ImageProcessor")(**sizes).save_pretrained(folder)
    words = Tokenizer(models.WordLevel({word: id for id, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 7)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>").save_pretrained(folder)
    return folder


def add_tiny_architecture(folder):
    tiny = {"layers": 1, "width": 64}
    config = {
        "embed_dim": 32,
        "vision_cfg": {**tiny, "image_size": 32, "patch_size": 8},
        "text_cfg": {**tiny, "heads": 2},
    }
    (folder / "Tiny-8.json").write_text(json.dumps(config))
    open_clip.add_model_config(folder / "Tiny-8.json")


@pytest.mark.parametrize(("family", "padding"), [("CLIP", False), ("Siglip", "max_length")])
def test_vectors_agree_with_the_librarys_own(tmp_path, family, padding):
    path = save_tiny(family, tmp_path / "model")
    scene(size=128).crop((0, 0, 128, 80)).save(tmp_path / "a.png")
    library = transformers.AutoModel.from_pretrained(path)
    pixels = transformers.AutoImageProcessor.from_pretrained(path)(Image.open(tmp_path / "a.png"), return_tensors="pt")
    tokens = transformers.AutoTokenizer.from_pretrained(path)(
        "a harbor", padding=padding, max_length=12, return_tensors="pt"
    )
    with torch.no_grad():
        expected = library(**pixels, **tokens)
    model = load_scene_model(find_model(path, "scene"))
    with open_image(tmp_path / "a.png") as image_file:
        assert (
            model.embed_images(model.view(image_file, None)[None])[0] @ unit(expected.image_embeds.numpy())[0] > 0.999
        )
    assert model.embed_texts(["a harbor", "a forest of trees"])[0] @ unit(expected.text_embeds.numpy())[0] > 0.999


def test_siglip_gets_lower_case_text(tmp_path):
    model = load_scene_model(find_model(save_tiny("Siglip", tmp_path / "model"), "scene"))
    typed, lower, unknown = model.embed_texts(["A Harbor", "a harbor", "x y"])
    assert typed == pytest.approx(lower, abs=1e-6)
    assert typed != pytest.approx(unknown, abs=1e-3)


@pytest.mark.parametrize(
    ("option", "flag"),
    [({"recipe": "paper"}, "--recipe"), ({"without": ("aspp",)}, "--without"), ({"image_size": 96}, "--image-size")],
)
def test_options_of_skyseeks_own_network_are_refused_for_a_clip_like_model(tmp_path, folder, option, flag):
    with pytest.raises(SkyseekError, match=flag):
        train(folder, tmp_path / "m", start=str(save_tiny("CLIP", tmp_path / "model")), **option)


def test_adapters_learn_class_folders(tmp_path, folder):
    for kind in ("harbor", "forest"):
        for n in range(24):
            save(folder / ("train" if n < 18 else "val") / kind / f"{n}.jpg", n, kind)
    assert train(folder, tmp_path / "m", start=str(save_tiny("CLIP", tmp_path / "model"))) > 90


def test_forked_readers_use_the_models_own_preprocessing(tmp_path, pairs, sky, monkeypatch):
    build(pairs, sky, model=(path := save_tiny("CLIP", tmp_path / "model")))
    read_in_processes(monkeypatch)
    build(pairs, tmp_path / "b.sky", model=path)
    assert contents(tmp_path / "b.sky") == contents(sky)


def test_adapters_learn_teach_and_index(tmp_path, pairs, sky):
    base, kinds, folder = save_tiny("CLIP", tmp_path / "model"), ("harbor", "forest"), pairs
    train(folder, adapted := tmp_path / "adapted", start=str(base))
    build(folder, sky, model=adapted)
    with Collection.open(sky) as collection:
        assert all(np.mean([kind in hit.path for hit in collection.search(f"a {kind}")]) >= 0.9 for kind in kinds)

    options = {"pretrained": False, "epochs": 2, "image_size": 64, "batch_size": 8}
    train(folder, student := tmp_path / "student", teacher=str(adapted), **options)
    assert evaluate(folder, "all", student)["seen_in_training"] >= 36

    save_tiny("Siglip", base)
    with Collection.open(sky) as collection, pytest.raises(SkyseekError, match="has changed"):
        collection.search("a harbor")


@pytest.fixture
def pairs(folder):
    kinds = ("harbor", "forest")
    write_captions(
        folder, {save(folder / f"{kind}{n}.jpg", n, kind).name: [f"a {kind}"] for kind in kinds for n in range(20)}
    )
    return folder


def test_lora_changes_the_towers_and_the_saved_model_is_the_one_that_was_trained(tmp_path, pairs, monkeypatch):
    base, trained, validate = save_tiny("Siglip", tmp_path / "model"), [], TowerTask.validate

    def noting(task):
        trained.append(task.towers.embed_texts(["a harbor", "trees"]))
        validate(task)
        return len(trained)

    monkeypatch.setattr(TowerTask, "validate", noting)
    train(pairs, tmp_path / "tuned", start=str(base), lora=4, epochs=4, rate=0.01, device="cpu")
    plain, tuned = (load_towers(find_model(model, "scene"), "cpu") for model in (base, tmp_path / "tuned"))
    assert (tuned.embed_texts(["a harbor", "trees"]) * trained[-1]).sum(1).min() > 0.999
    assert (plain.embed_texts(["a harbor", "trees"]) * trained[-1]).sum(1).min() < 0.99
    assert {name.split(".")[0] for name in Archive.open(tmp_path / "tuned").about["updated"]} == {
        "text_model",
        "vision_model",
    }


def test_a_teacher_teaches_words_and_images_that_no_caption_has(tmp_path, pairs):
    teacher, more = save_tiny("CLIP", tmp_path / "model"), tmp_path / "more"
    save(more / "a.png", 50, "airport", 300)
    save(more / "b.png", 51, "airport", 300)
    save(more / "c.png", 52, "airport", 300)
    (more / "test.txt").write_text("b")
    write_captions(more, {"c.png": ["planes"]}, "test")
    (tmp_path / "words.txt").write_text("Trees,\r\nof")
    options = {"pretrained": False, "epochs": 12, "image_size": 64, "batch_size": 8, "rate": 3e-3}
    train(pairs, tmp_path / "m", teacher=str(teacher), imagery=[more], words=tmp_path / "words.txt", **options)
    source, texts = find_model(tmp_path / "m", "scene"), ["trees", "forest", "harbor", "forest trees", "harbor trees"]
    assert among(perceptual_hashes(sorted(more.glob("*.png"))), seen_by(source)).tolist() == [True, False, False]
    taught = load_scene_model(find_model(teacher, "scene")).embed_texts([*texts, "a harbor", "a forest"])
    taught, learnt = unit(taught[:-2] - taught[-2:].mean(0)), load_scene_model(source).embed_texts(texts)
    pairings = np.triu_indices(len(texts), 1)
    assert np.corrcoef((taught @ taught.T)[pairings], (learnt @ learnt.T)[pairings])[0, 1] > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lora": 4}, "Name one with --from"),
        ({"words": "a.txt"}, "need a --teacher"),
        ({"recipe": "broaden"}, "--from bundled --teacher bundled"),
    ],
)
def test_options_that_need_a_large_model_say_so(tmp_path, pairs, options, message):
    with pytest.raises(SkyseekError, match=message):
        train(pairs, tmp_path / "m", **options)


@pytest.mark.parametrize(
    ("published", "beside"),
    [
        ({"mean": (0.5,) * 3, "std": (0.4,) * 3, "interpolation": "bilinear", "resize_mode": "squash"}, False),
        ({"mean": (0.1,) * 3, "std": (0.9,) * 3, "interpolation": "bicubic", "resize_mode": "squash"}, True),
    ],
)
def test_an_open_clip_checkpoint_gets_the_settings_it_was_trained_with(tmp_path, monkeypatch, published, beside):
    add_tiny_architecture(tmp_path)
    settings = {f"image_{key}": value for key, value in published.items()}
    library, _, preprocess = open_clip.create_model_and_transforms("Tiny-8", force_quick_gelu=True, **settings)
    torch.save(library.state_dict(), tmp_path / "m.pt")
    if beside:
        config = {"model_cfg": {"quick_gelu": True}, "preprocess_cfg": published}
        (tmp_path / "open_clip_config.json").write_text(json.dumps(config))
    else:
        monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny-8", {"tag": published | {"quick_gelu": True}})
    scene(size=128).crop((0, 0, 128, 60)).save(tmp_path / "a.png")
    with torch.no_grad():
        expected = library.eval().encode_image(preprocess(Image.open(tmp_path / "a.png"))[None], normalize=True)
    model = load_scene_model(find_model(f"Tiny-8:{tmp_path / 'm.pt'}", "scene"))
    with open_image(tmp_path / "a.png") as image:
        assert model.embed_images(model.view(image, None)[None])[0] @ expected.numpy()[0] > 0.999
    assert any(isinstance(module, open_clip.transformer.QuickGELU) for module in model.network.modules())


def test_an_open_clip_checkpoint_agrees_with_the_library_and_runs_no_pickle(tmp_path):
    add_tiny_architecture(tmp_path)
    library, _, preprocess = open_clip.create_model_and_transforms("Tiny-8")
    torch.save(library.state_dict(), tmp_path / "good.pt")
    scene(size=128).crop((0, 0, 128, 80)).save(tmp_path / "a.png")
    with torch.no_grad():
        pixels, tokens = (
            preprocess(Image.open(tmp_path / "a.png"))[None],
            open_clip.get_tokenizer("Tiny-8")(["a harbor"]),
        )
        image, text, _ = library.eval()(pixels, tokens)
    model = load_scene_model(find_model(f"Tiny-8:{tmp_path / 'good.pt'}", "scene"))
    with open_image(tmp_path / "a.png") as image_file:
        assert model.embed_images(model.view(image_file, None)[None])[0] @ image.numpy()[0] > 0.999
    assert model.embed_texts(["a harbor"])[0] @ text.numpy()[0] > 0.999

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": Trap()}, tmp_path / "bad.pt")
    with pytest.raises(SkyseekError, match="plain weights"):
        load_scene_model(find_model(f"Tiny-8:{tmp_path / 'bad.pt'}", "scene"))
    assert not (tmp_path / "ran").exists()
