"""Scenes of streets and traffic."""

from random import Random

from indexer.sample.canvas import Pen, arc, painter, shade
from indexer.sample.objects import (
    ASPHALT,
    CONCRETE,
    GRASSES,
    ROOFS,
    SOILS,
    VEHICLE_SIZES,
    WHITE,
    building,
    grove,
    house,
    vehicle,
)
from indexer.sample.words import are, by_colour, by_label, count

LANE = 14


def pave(pen: Pen, lanes: int, start: float = -260, stop: float = 260) -> None:
    """A road along x, with `lanes` in each direction."""
    middle, length = (start + stop) / 2, stop - start
    pen.rect(length, 2 * lanes * LANE + 7, CONCRETE, x=middle)
    pen.rect(length, 2 * lanes * LANE + 1, ASPHALT, x=middle)
    pen.line([start, stop], 1, (214, 186, 92))
    for y in (side * lane * LANE for lane in range(1, lanes) for side in (-1, 1)):
        for x in range(int(start), int(stop) - 7, 18):
            pen.line([complex(x, y), complex(x + 7, y)], 0.7, WHITE)


def drive(pen: Pen, rng: Random, lanes: int, gap: float, start: float = -200, stop: float = 200) -> None:
    """Traffic on a paved road, `gap` apart on average."""
    for side, lane in ((side, lane) for lane in range(lanes) for side in (-1, 1)):
        x = start + rng.uniform(0, gap)
        while True:
            label = rng.choices(list(VEHICLE_SIZES), (7, 1.4, 1))[0]
            length = VEHICLE_SIZES[label][0]
            if x + length > stop:
                break
            vehicle(pen.at(x + length / 2, side * (lane + 0.5) * LANE, 90 - 90 * side), rng, label)
            x += length + 4 + rng.uniform(0, 2 * gap)


@painter
def road(pen: Pen, rng: Random) -> list[str]:
    layout = rng.choice(["highway", "intersection", "roundabout"])
    land, ground = rng.choice([("grass", rng.choice(GRASSES)), ("bare land", rng.choice(SOILS))])
    lanes = {"highway": rng.randint(2, 3), "intersection": rng.randint(1, 2), "roundabout": 1}[layout]
    gap, edge = rng.choice([12, 50, 110]), lanes * LANE
    clear = {"highway": 0, "intersection": edge + 14, "roundabout": 54}[layout]
    arms = [pen.at(turn=turn) for turn in range(0, 360, 180 if layout == "highway" else 90)]
    pen.fill(ground)
    pen.canvas.weather(9)
    if layout == "roundabout":
        pen.disc(53, CONCRETE)
    for arm in arms:
        pave(arm, lanes, start=0)
    if layout == "intersection":
        for arm in arms:
            arm.rect(2 * clear, 2 * edge + 1, ASPHALT)
        for arm, y in ((arm, y) for arm in arms for y in range(2 - edge, edge, 4)):
            arm.rect(8, 1.5, WHITE, edge + 8, y)
    if layout == "roundabout":
        for radius, colour in ((50, ASPHALT), (27, CONCRETE), (24, rng.choice(GRASSES))):
            pen.disc(radius, colour)
        pen.line(arc(30), 0.6, WHITE)
        grove(pen, rng, 3, 18, 18)
        for turn in rng.sample(range(0, 360, 40), rng.randint(1, 4)):
            vehicle(pen.at(turn=turn).at(40, 0, -90), rng)
    pen.canvas.weather(4)
    built = rng.random() < 0.5
    for arm in arms:
        drive(arm, rng, lanes, gap, start=clear)
        if layout == "highway":
            grove(arm.at(0, edge + 70), rng, 45, 360, 110)
        else:
            grove(arm.at(edge + 85, edge + 85), rng, 22, 120, 120)
        if built:
            building(arm.at(72, max(edge + 30, 62)), rng, rng.choice(list(ROOFS.values())), 60, 40)
    traffic, beside = pen.marked(*VEHICLE_SIZES), "buildings" if built else "[green |]trees"
    busy = "busy" if len(traffic) > 18 else "quiet" if len(traffic) < 7 else ""
    shape = {
        "highway": f"a [straight|wide] [highway|road] with {count(2 * lanes, 'lane')} crosses the {land}",
        "intersection": "two roads cross at an intersection with [white |][crosswalks|zebra crossings]",
        "roundabout": "four roads meet at a roundabout with [a round lawn|trees] in the middle",
    }[layout]
    return [
        shape,
        f"[there is|this is] a {busy} {layout} with {by_label(traffic)}",
        f"{by_colour(traffic)} [driving|moving] [along|through] the {layout}",
        f"{count(len(traffic), 'vehicle')} {are(len(traffic))} [driving|running] on the {layout}",
        f"some {beside} and {land} are [beside|near|next to] a {busy} {layout}",
        f"a {layout} with {by_colour(traffic)} near some {beside}",
    ]


@painter
def parking_lot(pen: Pen, rng: Random) -> list[str]:
    taken, roof = rng.choice([0.06, 0.5, 0.92]), rng.choice([None, None, *ROOFS])
    label = rng.choices(list(VEHICLE_SIZES), (6, 1, 1))[0]
    depth, pitch = VEHICLE_SIZES[label][0] + 4, int(VEHICLE_SIZES[label][1] + 4)
    rows = range(48 - depth, -200, -2 * depth - 22)
    pen.fill(shade(ASPHALT, rng.uniform(0.85, 1.4)))
    pen.rect(520, 204, CONCRETE, y=170)
    pen.rect(520, 200, rng.choice(GRASSES), y=171)
    for y in rows:
        pen.line([complex(-200, y), complex(200, y)], 0.6, WHITE)
        for x in range(-200, 200, pitch):
            pen.line([complex(x, y - depth), complex(x, y + depth)], 0.5, (206, 206, 200))
    pen.canvas.weather(6)
    for y, side, x in ((y, side, x) for y in rows for side in (-1, 1) for x in range(-200, 200, pitch)):
        if rng.random() < taken:
            turn = rng.choice([90, 270]) + rng.uniform(-3, 3)
            vehicle(pen.at(x + pitch / 2, y + side * depth / 2, turn), rng, label)
    grove(pen.at(0, 125), rng, 50, 360, 90)
    if roof:
        building(pen.at(rng.uniform(-30, 30), 108), rng, ROOFS[roof], 130, 60)
    parked = pen.marked(label)
    state = "[almost empty|mostly empty]" if taken < 0.2 else "[nearly full|crowded]" if taken > 0.9 else "half full"
    beside = f"a {roof} building" if roof else "some [green |]trees"
    return [
        f"{count(len(parked), label)} {are(len(parked))} parked [neatly |]in the parking lot",
        f"a parking lot with {by_colour(parked)}",
        f"the parking lot [next to|beside] {beside} is {state}",
        f"[there is|this is] a {state} parking lot with {by_label(parked)}",
        f"{by_label(parked)} parked near {beside}",
        f"a parking lot with {'only a few' if taken > 0.9 else 'many'} [free|empty] [spaces|parking spots]",
    ]


@painter
def residential(pen: Pen, rng: Random) -> list[str]:
    dense, roof = rng.random() < 0.55, rng.choice(list(ROOFS))
    pitch, streets = (38, (-128, 0, 128)) if dense else (84, (0,))
    pen.fill(rng.choice(GRASSES))
    pen.canvas.weather(9)
    plots = [
        pen.at(0, y, turn).at(x + rng.uniform(-3, 3), rng.uniform(38, 42 if dense else 62))
        for y in streets for turn in (0, 180) for x in range(-190, 200, pitch)
    ]  # fmt: skip
    plots = [plot for plot in plots if plot.in_view(-20 if dense else 8)]
    for plot in plots:
        plot.rect(7, 40, CONCRETE, 7, -22)
    for y in streets:
        pave(pen.at(0, y), 1)
        drive(pen.at(0, y), rng, 1, 130)
        grove(pen.at(0, y + (64 if dense else 90)), rng, 26 if dense else 70, 380, 10 if dense else 110)
    if not dense:
        grove(pen.at(0, -90), rng, 70, 380, 110)
    pools = 0
    for plot in plots:
        if not dense and rng.random() < 0.35 and plot.at(0, 25).in_view(8):
            plot.rect(21, 14, WHITE, y=25)
            plot.rect(17, 10, (70, 182, 214), y=25)
            pools += 1
        tiles = shade(ROOFS[roof], rng.uniform(0.85, 1.1))
        house(plot.at(rng.choice([-6, 6]), -7, 90), tiles, 22, 14)
        house(plot, tiles, rng.uniform(26, 32) if dense else rng.uniform(32, 44), rng.uniform(18, 23))
    houses, density = count(len(plots), "house"), "dense" if dense else "sparse"
    return [
        f"{houses} with {roof} roofs [are arranged neatly|stand] along the [road|street]",
        f"[this is|there is] a {density} residential area with {roof} [roofs|houses|buildings]",
        f"{houses} and [green |]trees are in a {density} residential area",
        f"a [road|street] with {by_label(pen.marked(*VEHICLE_SIZES))} goes through a residential area",
        f"{roof} houses [surrounded by|among] lawns and trees",
        *([f"a residential area with {houses} and {count(pools, 'swimming pool')}"] if pools else []),
    ]
