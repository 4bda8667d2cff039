import pytest

from retrieval.negation import split_negation


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        ("parking lot without cars", "parking lot", ["cars"]),
        ("Houses with NO trees near a lake", "Houses near a lake", ["trees"]),
        ("a parking lot with no cars in it", "a parking lot", ["cars"]),
        ("beach, no people", "beach", ["people"]),
        ("farmland but not forest", "farmland", ["forest"]),
        ("cloud-free farmland", "farmland", ["cloud"]),
        ("images without clouds", "", ["clouds"]),
        ("road with no cars, trucks or buses", "road", ["cars", "trucks", "buses"]),
        ("a lake with no boats and no bridge", "a lake", ["boats", "bridge"]),
        ("a field that doesn't have any trees", "a field", ["trees"]),
        ("a town that is not covered by clouds", "a town", ["clouds"]),
        ("houses far from the road", "houses", ["road"]),
    ],
)
def test_what_a_text_rules_out_is_split_off(text, wanted, unwanted):
    assert split_negation(text) == (wanted, unwanted)


@pytest.mark.parametrize(
    "text", ["not far from a river", "no more than 3 cars", "north notch", "runway no. 5", "no-fly zone", "without"]
)
def test_a_text_that_only_looks_negative_is_left_alone(text):
    assert split_negation(text) == (text, [])
