"""Scenes of open country and of what is built on it."""

from itertools import product
from random import Random

from indexer.sample.canvas import RGB, Pen, arc, painter, rectangle, shade
from indexer.sample.objects import (
    ASPHALT,
    CONCRETE,
    GRASSES,
    LEAVES,
    PAINTS,
    ROOFS,
    SOILS,
    WHITE,
    airplane,
    building,
    grove,
    house,
    tree,
)
from indexer.sample.waters import band, meander
from indexer.sample.words import are, by_colour, count

CROPS = {"green": (92, 136, 62), "dark green": (52, 96, 54), "yellow": (200, 180, 98), "brown": (140, 108, 78)}
COURTS = {"blue": (58, 104, 164), "green": (62, 132, 88), "red": (178, 88, 64)}


@painter
def airport(pen: Pen, rng: Random) -> list[str]:
    terminal, roof = rng.random() < 0.65, rng.choice(["white", "gray", "blue"])
    colour, size, gates = rng.choice(["white"] * 4 + ["gray"]), rng.uniform(0.8, 1.2), rng.randint(1, 4)
    pen.fill(shade(CONCRETE, rng.uniform(0.85, 1.03)))
    for seam in range(-220, 220, 20):
        for turn in (0, 90):
            pen.at(turn=turn).line([seam - 240j, seam + 240j], 0.4, (0, 0, 0, 22))
    pen.rect(520, 200, rng.choice(GRASSES), y=-152)
    if not terminal:
        pen.rect(520, 200, rng.choice(GRASSES), y=170)
    pen.rect(30, 40, shade(ASPHALT, 1.3), rng.uniform(-80, 80), -66)
    pen.rect(520, 44, ASPHALT, y=-92)
    for dash in range(-240, 240, 30):
        pen.rect(16, 1.5, WHITE, dash, -92)
    for y, paint in ((-112, WHITE), (-72, WHITE), (-36, PAINTS["yellow"])):
        pen.rect(520, 0.5, paint, y=y)
    stands = [(gate - (gates - 1) / 2) * 64 * size for gate in range(gates)]
    for x in stands:
        pen.line([x - 36j, x + 56j], 0.7, PAINTS["yellow"])
    pen.canvas.weather(6)
    for x in stands:
        heading = 90 + rng.uniform(-4, 4) if terminal else rng.choice([90, 270]) + rng.uniform(-20, 20)
        airplane(pen.at(x, 52 - 32 * size, heading, size * rng.uniform(0.85, 1)), rng, colour)
        if terminal:
            pen.at(x + 10 * size, 56, -20).rect(4, 26, (208, 208, 206), tall=3)
    if terminal:
        building(pen.at(0, 90), rng, ROOFS[roof], 290, 52)
    parked = pen.marked("airplane")
    planes, be = count(len(parked), "[plane|airplane]"), are(len(parked))
    beside = "terminal" if terminal else "runway"
    return [
        f"{by_colour(parked, '[plane|airplane]')} {be} parked [near|next to|beside] a {beside}",
        f"there {be} {planes} [at|in] the airport",
        f"{planes} {be} [stopped|parked] on the [apron|tarmac] near a runway",
        f"an airport with {planes} and " + (f"a {roof} terminal building" if terminal else "green [grass|lawns]"),
        f"a {beside} and {by_colour(parked, '[plane|airplane]')} at an airport",
    ]


def field(pen: Pen, rng: Random, crop: RGB, width: float, height: float) -> None:
    pen.rect(width, height, crop)
    for y in range(2 - int(height / 2), int(height / 2), rng.randint(3, 6)):
        pen.line([complex(-width / 2, y), complex(width / 2, y)], 1, shade(crop, rng.uniform(0.82, 0.95)))


def pivot(pen: Pen, rng: Random, crop: RGB, radius: float) -> None:
    for ring in range(int(radius), 0, -4):
        pen.disc(ring, shade(crop, rng.uniform(0.92, 1.06)))
    pen.line([0, radius * 1j ** rng.uniform(0, 4)], 0.8, (214, 214, 204))


@painter
def farmland(pen: Pen, rng: Random) -> list[str]:
    circular, crops, pitch = rng.random() < 0.4, rng.sample(list(CROPS), 2), rng.randint(64, 104)
    hedged, stagger = not circular and rng.random() < 0.5, rng.randint(0, 1)
    pen.fill(rng.choice(SOILS))
    for column, row in product(range(-3, 4), repeat=2):
        plot, crop = pen.at(column * pitch, row * pitch), CROPS[crops[(column + row * stagger) % 2]]
        if not plot.in_view(-pitch):
            continue
        if circular:
            pivot(plot, rng, shade(crop, rng.uniform(0.85, 1.15)), pitch / 2 - 2)
            continue
        plot, strips = plot.at(turn=rng.choice([0, 90])), rng.randint(1, 3)
        for strip in range(strips):
            y = (strip - (strips - 1) / 2) * (pitch - 2) / strips
            field(plot.at(0, y), rng, shade(crop, rng.uniform(0.8, 1.2)), pitch - 3, (pitch - 2) / strips - 1)
    pen.canvas.weather(7)
    if hedged:
        grove(pen.at(0, pitch / 2), rng, 55, 380, 5)
    shape, colours = "[circular|round]" if circular else "rectangular", " and ".join(crops)
    return [
        f"[many|some] {shape} fields of {colours} [crops|farmland]",
        f"[this is|there is] a piece of farmland with {colours} fields",
        f"{shape} [fields|farmlands] are arranged neatly [together|side by side]",
        f"{crops[0]} fields lie [next to|beside] {crops[1]} fields",
        "center pivot irrigation makes circles on the farmland" if circular
        else "a row of trees runs through the farmland" if hedged
        else "the farmland is divided into [blocks|plots] with straight rows of crops",
    ]  # fmt: skip


@painter
def forest(pen: Pen, rng: Random) -> list[str]:
    dense, autumn, tracked = rng.random() < 0.65, rng.random() < 0.25, rng.random() < 0.35
    leaves, course = [rng.choice(LEAVES)] * 3 + [(168, 124, 46), (156, 86, 42)] * autumn, meander(rng, 30)
    pen.fill(shade(rng.choice(GRASSES), 0.5 if dense else 1))
    if tracked:
        pen.polygon(band(course, -5, 5), rng.choice(SOILS))
    pen.canvas.weather(10)
    for point in rng.choices(course[15:-15], k=1250 if dense else 240):
        y = rng.uniform(-220, 220)
        if not tracked or abs(y) > 14:
            tree(pen.at(point.real, point.imag + y), rng, rng.choice(leaves), rng.uniform(7, 13))
    pen.canvas.weather(5)
    density, colour = "dense" if dense else "sparse", "green and orange" if autumn else "green"
    return [
        f"[this is|there is] a {density} forest with {colour} trees",
        f"[many|lots of] {colour} trees [are|grow] in a [piece of |]forest",
        "the trees grow close together in the [forest|woods]" if dense else "trees are scattered over the grass",
        f"a {density} [woodland|forest] " + ("in autumn colors" if autumn else "of green plants"),
        "a [dirt road|path] winds through the forest" if tracked else f"the land is covered with {colour} trees",
    ]


@painter
def storage_tanks(pen: Pen, rng: Random) -> list[str]:
    land, ground = rng.choice([("[grass|green lawn]", rng.choice(GRASSES)), ("bare land", rng.choice(SOILS))])
    colour, columns, rows = rng.choice(["white", "white", "gray"]), rng.randint(1, 4), rng.randint(1, 3)
    pitch = min(164 / max(columns, rows), rng.uniform(60, 96))
    plots = [
        pen.at((column - (columns - 1) / 2) * pitch, (row - (rows - 1) / 2) * pitch)
        for column, row in product(range(columns), range(rows))
    ]
    pen.fill(ground)
    pen.rect(520, 12, ASPHALT, y=rows * pitch / 2 + 12)
    for plot in plots:
        plot.rect(pitch, pitch, CONCRETE)
        plot.rect(pitch - 4, pitch - 4, shade(CONCRETE, 0.8))
    pen.canvas.weather(8)
    for turn, across in ((0, rows + 1), (90, columns), (180, rows), (270, columns)):
        grove(pen.at(turn=turn).at(0, across * pitch / 2 + 50), rng, 12, min(rows, columns) * pitch, 80)
    plots = [plot for plot in plots if plot.in_view()]
    for plot in plots:
        plot.line([0, pitch / 2 * 1j, pitch / 2 * (1 + 1j)], 1.2, (206, 206, 200))
    for plot in plots:
        radius, paint = pitch * rng.uniform(0.3, 0.39), PAINTS[colour]
        plot.disc(radius, shade(paint, 0.8), tall=radius * 0.45)
        for turn in range(0, 360, 15):
            lit = 0.95 - 0.07 * plot.at(turn=turn).sun.real
            plot.polygon([0, *arc(radius - 1, turn, turn + 16)[::24]], shade(paint, lit))
        plot.disc(1.5, shade(paint, 0.7), tall=1)
    tanks, be = count(len(plots), "storage tank"), are(len(plots))
    return [
        f"there {be} {count(len(plots), f'{colour} storage tank')} on the ground",
        f"{tanks} {be} [beside|near|next to] a road",
        f"{count(len(plots), f'round {colour} [oil |]tank')} surrounded by {land}",
        f"an industrial [area|site] with {tanks} and some pipes",
        f"{tanks} with {land} and some trees [around|nearby]",
    ]


def outline(pen: Pen, width: float, height: float, x: float = 0) -> None:
    corners = rectangle(width, height, x)
    pen.line([*corners, corners[0]], 0.9, WHITE)


def tennis(pen: Pen, rng: Random) -> list[str]:
    colour, number = rng.choice(list(COURTS)), rng.randint(1, 4)
    pen.rect(number * 46 + 8, 104, rng.choice([(76, 122, 90), (150, 92, 76)]), tall=1.5)
    for index in range(number):
        court = pen.at((index - (number - 1) / 2) * 46, 0, 90)
        court.rect(78, 36, COURTS[colour])
        for width, height in ((78, 36), (78, 27), (42, 27), (42, 0)):
            outline(court, width, height)
        court.rect(0.7, 41, (44, 50, 54), tall=1.5)
    courts, coloured = count(number, "tennis court"), count(number, f"{colour} tennis court")
    return [
        f"there {are(number)} {coloured} [on the lawn|in the park]",
        f"{courts} {are(number)} surrounded by [green |]trees",
        f"{coloured} with white lines",
        f"{courts} [next to|near] a small building",
        f"a sports ground with {coloured} and some trees",
    ]


def football(pen: Pen, rng: Random) -> list[str]:
    track = rng.choice(["red", "red", "blue", None])
    for radius in range(62, 44, -3) if track else ():
        oval = [z + 48 for z in arc(radius, -90, 90)] + [z - 48 for z in arc(radius, 90, 270)]
        pen.polygon(oval, COURTS[track] if track and radius > 47 else (72, 126, 66))
        pen.line([*oval, oval[0]], 0.4, (255, 255, 255, 130))
    for stripe in range(12):
        pen.rect(10, 76, shade((72, 134, 64), 1 + stripe % 2 * 0.12), x=stripe * 10 - 55)
    for width, height, x in ((120, 76, 0), (0, 76, 0), (18, 42, -51), (18, 42, 51), (6, 20, -57), (6, 20, 57)):
        outline(pen, width, height, x)
    pen.line(arc(11), 0.9, WHITE)
    name = "[football|soccer] field"
    return [
        f"a {name} " + (f"inside a {track} running track" if track else "on the [grass|lawn]"),
        f"[there is|this is] a green {name} with white lines",
        f"a [playground|sports field] {f'with a {track} track' if track else ''} is surrounded by trees",
        f"a {name} [next to|near] a small building",
        f"[many|some] green trees are around a {name}",
    ]


@painter
def sports_ground(pen: Pen, rng: Random) -> list[str]:
    pen.fill(rng.choice(GRASSES))
    pen.rect(6, 260, CONCRETE, y=130)
    pen.canvas.weather(8)
    captions = rng.choice([tennis, football])(pen, rng)
    pen.canvas.weather(3)
    for turn, distance in ((0, 120), (180, 120), (90, 165), (270, 165)):
        grove(pen.at(turn=turn).at(0, distance), rng, 70, 320, 90)
    house(pen.at(0, 82), rng.choice(list(ROOFS.values())), 46, 22)
    return captions
