import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval.typed_counts import read_counts

CLASSES = ["car", "truck", "bus", "vehicle", "plane", "person", "storage tank", "red car"]


@pytest.mark.parametrize(
    ("text", "meaning", "rest"),
    [
        ("3 trucks", "exactly 3 trucks", ""),
        ("5 or more lorries", "at least 5 trucks", ""),
        ("At Most 2 BUSES", "at most 2 buses", ""),
        ("find frames with at least eleven cars", "at least 11 cars", ""),
        ("show me images that have 10+ vehicles in them", "at least 10 vehicles", ""),
        ("no more than one bus", "at most 1 bus", ""),
        ("more than twenty-five people", "at least 26 people", ""),
        ("fewer than 3 airplanes", "at most 2 planes", ""),
        (">=1,200 cars", "at least 1200 cars", ""),
        ("between two and four storage tanks", "2 to 4 storage tanks", ""),
        ("2-4 trucks", "2 to 4 trucks", ""),
        ("a dozen cars or more", "at least 12 cars", ""),
        ("over a hundred and fifteen cars", "at least 116 cars", ""),
        ("no trucks", "no trucks", ""),
        ("2 cars,3 trucks and no buses", "exactly 2 cars; exactly 3 trucks; no buses", ""),
        ("a Motorway at night with at least 4 trucks", "at least 4 trucks", "a Motorway at night"),
        ("at least 3 red trucks", "at least 3 trucks", "red trucks"),
        ("3 red trucks", "at least 3 trucks", "red trucks"),
        ("3 red cars", "exactly 3 red cars", ""),
        ("one truck passes", "exactly 1 truck", "passes"),
    ],
)
def test_a_count_is_understood(text, meaning, rest):
    reading = read_counts(text, CLASSES)
    assert ("; ".join(count.description for count in reading.counts), reading.rest) == (meaning, rest)
    assert all(count.phrase in text for count in reading.counts)


@pytest.mark.parametrize(
    "text",
    ["a truck", "a 4 lane road with cars", "3.5 cars", "a road with no cars", "two ponds near a car", "someone's car"],
)
def test_other_text_is_left_alone_without_a_notice(text):
    assert read_counts(text, CLASSES) == ([], text, [], ())


@pytest.mark.parametrize(
    ("text", "classes", "notice"),
    [
        ("at least 3 tractors in a field", CLASSES, "no class 'tractors'"),
        ("three tractors", CLASSES, "The classes are car, truck"),
        ("2 car parks", CLASSES, "no class 'car parks'"),
        ("at most 2 blue trucks", CLASSES, "'blue trucks' cannot be counted"),
        ("3 trucks", [], "--regions"),
    ],
)
def test_a_count_that_cannot_be_made_is_said(text, classes, notice):
    counts, rest, [said], _ = read_counts(text, classes)
    assert (counts, rest) == ([], text)
    assert notice in said


def test_described_objects_are_given_unless_the_text_says_more():
    assert read_counts("frames with 3 red trucks and 2 cars", CLASSES).described == (("red trucks", "truck", 3),)
    assert read_counts("3 red trucks on a bridge", CLASSES).described == ()


WORDS = (
    "at least most no more than or and between 0 3 ٣ 9999999999 twenty one a dozen half hundred - + , İ red cars bus"
)


@given(st.lists(st.sampled_from(WORDS.split()), max_size=8))
def test_any_text_gives_counts_of_known_classes(words):
    for count in read_counts(text := " ".join(words), CLASSES).counts:
        assert count.label in CLASSES
        assert count.phrase in text
