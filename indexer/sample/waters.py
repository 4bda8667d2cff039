"""Scenes on and beside water."""

import math
from random import Random

from indexer.sample.canvas import Pen, painter, rectangle, shade
from indexer.sample.objects import (
    CONCRETE,
    GRASSES,
    LEAVES,
    PAINTS,
    ROOFS,
    SOILS,
    VEHICLE_SIZES,
    WATERS,
    boat,
    building,
    grove,
    tree,
)
from indexer.sample.roads import drive, pave
from indexer.sample.words import are, by_colour, by_label, count


def meander(rng: Random, swing: float) -> list[complex]:
    """A wandering line along x, through the origin."""
    waves = [(swing / order**2, rng.uniform(55, 90) / order, rng.uniform(0, math.tau)) for order in (1, 2, 5)]
    return [
        complex(x, sum(size * (math.sin(x / span + phase) - math.sin(phase)) for size, span, phase in waves))
        for x in range(-260, 261, 4)
    ]


def band(course: list[complex], low: float, high: float) -> list[complex]:
    return [point + low * 1j for point in course] + [point + high * 1j for point in reversed(course)]


@painter
def harbor(pen: Pen, rng: Random) -> list[str]:
    water, taken, size = rng.choice(list(WATERS)), rng.choice([0.3, 0.7, 0.95]), rng.uniform(0.9, 1.3)
    deck, piers = (rng.choice([(176, 156, 126), (196, 192, 182)]), rng.randint(1, 3) if size < 1 else rng.randint(1, 2))
    pen.fill(WATERS[water])
    pen.rect(520, 200, CONCRETE, y=172, tall=2)
    pen.rect(520, 200, rng.choice(GRASSES + SOILS), y=190)
    pen.canvas.weather(5)
    for index in range(piers):
        length = rng.uniform(120, 155)
        pier = pen.at((index - (piers - 1) / 2) * 76 * size, 73 - length / 2, 90)
        if not pier.mark("harbor", None, rectangle(length, 44 * size)):
            continue
        pier.rect(length, 5, deck, tall=1.5)
        berths = int(length / (13 * size))
        for berth in range(berths):
            x = berth * 13 * size - length / 2 + 1
            pier.rect(1.5, 44 * size, deck, x=x)
            for side in (-1, 1):
                if rng.random() < taken or berth == berths // 2:
                    scale = size * rng.uniform(0.8, 1.05)
                    boat(pier.at(x + 6.5 * size, side * (4 + 12 * scale), side * 90, scale), rng)
    grove(pen.at(0, 135), rng, 30, 360, 70)
    for x in (-70, 0, 70):
        building(pen.at(x, 108), rng, rng.choice(list(ROOFS.values())), rng.uniform(36, 56), 28)
    ships = pen.marked("ship")
    boats, docks = count(len(ships), "boat"), count(len(pen.marked("harbor")), "pier")
    return [
        f"{boats} [docked|moored] [neatly |]at the harbor",
        f"{boats} are docked in the [harbor|port] and the water is {water}",
        f"a [harbor|marina] with {docks} and {by_colour(ships, 'boat')}",
        f"{count(len(ships), 'ship')} are in a port near some buildings",
        f"{boats} [along|beside] {docks} in {water} water",
        "the [harbor|marina] " + ("is crowded with boats" if taken > 0.9 else "has boats and some free berths"),
    ]


@painter
def river(pen: Pen, rng: Random) -> list[str]:
    water, half, course = rng.choice(list(WATERS)), rng.uniform(22, 46), meander(rng, rng.uniform(10, 30))
    bridged, leaves = rng.random() < 0.7, rng.choice(LEAVES)
    pen.fill(rng.choice(GRASSES))
    pen.polygon(band(course, -half - 4, half + 5), rng.choice(SOILS))
    pen.canvas.weather(9)
    for step in range(6):
        pen.polygon(band(course, 2 * step - half, half - 2 * step), shade(WATERS[water], 1.3 - 0.06 * step))
    pen.canvas.weather(3)
    for point in rng.choices(course, k=rng.randint(150, 380)):
        if not bridged or abs(point.real) > 28:
            y = point.imag + rng.choice([-1, 1]) * (half + 12 + rng.expovariate(1 / 45))
            tree(pen.at(point.real, y), rng, leaves, rng.uniform(5, 10))
    for point in rng.sample([course[43], course[51], course[80], course[88]], rng.choice([0, 0, 1, 2])):
        boat(pen.at(point.real, point.imag, rng.choice([0, 180]) + rng.uniform(-15, 15)), rng)
    width, boats = "wide" if half > 34 else "narrow", len(pen.marked("ship"))
    captions = [
        f"a {width} {water} river with [green |]trees on both banks",
        *([f"{count(boats, 'boat')} {are(boats)} [sailing |]on the {water} river"] if boats else []),
    ]
    crossing, span = pen.at(turn=90), 2 * half + 24
    if not (bridged and crossing.mark("bridge", None, rectangle(span, 38))):
        return [
            *captions,
            "a [curved|winding] river [flows|runs] through the [woods|trees]",
            f"many [green |]trees are on [both|the two] sides of a {width} river",
            f"[this is|there is] a river with {water} water",
            "grass and trees grow along a [curved |]river",
        ]
    crossing.rect(span, 38, shade(CONCRETE, 1.25), tall=8)
    pave(crossing, 1)
    for side in (-17, 17):
        crossing.rect(span, 3.5, shade(CONCRETE, 1.3), y=side, tall=1)
    drive(crossing, rng, 1, rng.choice([25, 80]))
    return [
        *captions,
        f"a bridge [crosses|spans|is built over] a {width} river",
        f"a road with {by_label(pen.marked(*VEHICLE_SIZES))} crosses the river on a bridge",
        f"there is a bridge over the {water} [river|water]",
        "many [green |]trees are on both sides of a river with a bridge",
    ]


@painter
def beach(pen: Pen, rng: Random) -> list[str]:
    sand, dry = rng.choice([("yellow", (218, 194, 140)), ("white", (230, 222, 202))])
    water, shore = rng.choice(["blue", "green"]), meander(rng, rng.uniform(5, 18))
    wooded, umbrellas = rng.random() < 0.5, rng.choice([0, 0, 14, 24])
    pen.fill(dry)
    if wooded:
        pen.polygon(band(shore, 62, 300), rng.choice(GRASSES))
    for step in range(5):
        pen.polygon(band(shore, -300, 14 - 3 * step), shade(dry, 0.97 - 0.03 * step))
    for step in range(20):
        depth = (step / 19) ** 0.7
        red, green, blue = (int(a + (b - a) * depth) for a, b in zip((126, 196, 186), WATERS[water], strict=True))
        pen.polygon(band(shore, -5 * step - (300 if step == 19 else 6), -5 * step), (red, green, blue))
    pen.canvas.weather(4)
    for offset in (0, rng.uniform(10, 18), rng.uniform(26, 44)):
        for point, swell in zip(shore, meander(rng, 2 + offset / 4), strict=True):
            for _ in range(5):
                foam = point + complex(rng.uniform(-3, 3), swell.imag / 2 - offset - rng.expovariate(0.6))
                pen.disc(rng.uniform(0.5, 2), (255, 255, 255, int(170 - 2.5 * offset)), foam)
    for point in rng.sample(shore[40:90], umbrellas):
        colour = PAINTS[rng.choice(["red", "blue", "white", "yellow"])]
        pen.disc(3, colour, point + rng.uniform(20, 48) * 1j, tall=2.5)
    for point in rng.choices(shore, k=220 * wooded):
        tree(pen.at(point.real, point.imag + rng.uniform(66, 170)), rng, LEAVES[0], rng.uniform(5, 10))
    return [
        f"white waves [break on|wash|roll onto] a {sand} [sand |]beach",
        f"a {sand} beach is [next to|beside|near] the {water} [sea|ocean]",
        f"[this is|there is] a beach with {water} sea and {sand} sand",
        f"[waves|lines of white foam] lie between the {water} [ocean|sea] and the beach",
        "[green |]trees grow behind a sandy beach" if wooded else "a wide sandy beach along the [coast|shore]",
        *(["many colorful umbrellas are on the beach"] if umbrellas else []),
    ]
