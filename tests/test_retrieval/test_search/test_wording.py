"""Queries as people type them."""

import pytest

from retrieval import Collection, Query, SkyseekError
from retrieval.models.registry import find_model, load_scene_model
from retrieval.search.notices import WEAK_MATCH, mention_regions


def ask(collection, text, **options):
    [answer] = collection.answer([Query(text, **options)])
    return answer


def test_a_negation_searches_as_not_does(collection):
    typed = ask(collection, "water without boats")
    assert typed.hits == ask(collection, "water", not_texts=["boats"]).hits
    assert not any("harbor" in hit.path for hit in typed.hits[:5])
    assert typed.notices == ["Ranked lower what looks like 'boats'."]


def test_a_text_that_is_all_negation_ranks_the_least_alike_first(collection):
    hits = ask(collection, "no trees", k=110).hits
    assert all("forest" not in hit.path for hit in hits[:55])
    with pytest.raises(SkyseekError, match="knows no word"):
        ask(collection, "no qqqq")


@pytest.mark.parametrize(("typed", "meant"), [("parkng lot", "parking lot"), ("airplain", "airplane")])
def test_a_misspelling_is_corrected_and_the_answer_says_so(collection, typed, meant):
    answer = ask(collection, typed)
    assert answer.hits == ask(collection, meant).hits
    assert answer.notices[0] == f"Read {typed.split()[0]!r} as {meant.split()[0]!r}."
    assert not answer.unknown_words


@pytest.mark.parametrize(
    ("rare", "near", "far"), [("cul-de-sac", "houses", "baseball field"), ("SUV", "cars", "boats")]
)
def test_a_rare_word_lies_near_what_it_means(rare, near, far):
    model = load_scene_model(find_model(None, "scene"), "cpu")
    assert not model.read(rare).unknown
    rare, near, far = model.embed_texts([model.read(rare).text, near, far])
    assert rare @ near > rare @ far + 0.2


def test_a_real_word_that_the_model_lacks_is_guessed_from_its_pieces(collection):
    answer = ask(collection, "oxbow")
    assert answer.hits
    assert not answer.unknown_words
    assert "'oxbow'" in answer.notices[0]


@pytest.mark.parametrize(("is_calibrated", "allowed_misses"), [(True, 0), (False, 3)])
def test_absent_things_get_a_notice_and_present_ones_do_not(sample_sky, is_calibrated, allowed_misses):
    absent = ("a birthday cake", "a glacier", "a railway station", "a cemetery", "a cathedral", "skyscrapers")
    absent += ("nuclear power plant",)
    with Collection.open(sample_sky) as collection:
        if not is_calibrated:
            with collection.reading() as reader:
                reader.models.scenes(reader.snapshot).weak_score = None
        assert sum(WEAK_MATCH not in ask(collection, text).notices for text in absent) <= allowed_misses
        assert not any(ask(collection, text).notices for text in ("a forest", "boats in a harbor", "storage tanks"))
        assert not ask(collection, "a forest", offset=100).notices


@pytest.mark.parametrize(
    ("text", "named"), [("Red lorries", "trucks"), ("a car", "cars"), ("a car park", None), ("cargo", None)]
)
def test_a_text_that_names_a_class_of_objects_points_to_regions(text, named):
    assert [notice.split()[-1] for notice in mention_regions(text, ["car", "truck"])] == [f"{named}."] * bool(named)


def test_regions_are_mentioned_only_where_there_are_some(collection, regions_sky):
    assert not any("regions" in notice for notice in ask(collection, "planes").notices)
    with Collection.open(regions_sky) as with_regions:
        assert any("individual airplanes" in notice for notice in ask(with_regions, "planes").notices)
        assert not any("individual" in notice for notice in ask(with_regions, "planes", target="regions").notices)
