"""The objects in scenes. Each is drawn at its pen's origin, heading along x."""

from random import Random

from indexer.sample.canvas import RGB, Pen, mirrored, rectangle, shade

WHITE, GLASS, ASPHALT, CONCRETE = (238, 238, 232), (34, 44, 58), (88, 90, 95), (172, 169, 161)
PAINTS = {
    "white": WHITE, "black": (26, 27, 31), "gray": (146, 151, 158), "red": (192, 42, 38),
    "blue": (44, 92, 184), "yellow": (234, 194, 48), "green": (40, 138, 84),
}  # fmt: skip
ROOFS = {"red": (176, 84, 62), "gray": (134, 137, 143), "brown": (134, 102, 76), "blue": (78, 122, 174),
         "white": (216, 216, 210)}  # fmt: skip
WATERS = {"blue": (36, 96, 140), "dark blue": (22, 52, 88), "green": (48, 112, 104), "dark green": (28, 70, 66)}
GRASSES = [(98, 128, 68), (84, 120, 70), (118, 136, 78), (104, 124, 82)]
SOILS = [(172, 150, 114), (156, 132, 102), (186, 170, 136)]
LEAVES = [(52, 92, 46), (44, 82, 52), (68, 102, 46)]
VEHICLE_SIZES = {"car": (15, 7), "truck": (34, 9), "bus": (32, 8.6)}


def vehicle(pen: Pen, rng: Random, label: str = "car") -> None:
    colour = rng.choices(list(PAINTS), (6, 3 * (label == "car"), 2, 3, 3, 1.5, 1))[0]
    paint, (length, width) = PAINTS[colour], VEHICLE_SIZES[label]
    x, y = length / 2, width / 2
    body = mirrored(complex(x, y - 1.3), complex(x - 1.3, y), complex(0.8 - x, y), complex(-x, y - 0.8))
    if not pen.in_view() or not pen.mark(label, colour, body):
        return
    pen.polygon(body, paint, tall=1.8 if label == "car" else 3)
    if label == "car":
        pen.polygon(mirrored(3.9 + 2j, 3 + 2.7j, -5.4 + 2.4j), GLASS)
        pen.rect(5, 4.4, shade(paint, 1.1), x=-1.1)
    elif label == "truck":
        pen.rect(1.6, 6.6, GLASS, x=14.2)
        pen.rect(1.6, width, GLASS, x=9)
        for rib in range(-14, 8, 3):
            pen.line([rib - 4j, rib + 4j], 0.4, shade(paint, 0.86))
    else:
        pen.rect(1.6, 6.6, GLASS, x=14.4)
        for hatch in (-9, 0, 7):
            pen.rect(4, 4, (204, 206, 208), x=hatch, tall=0.7)


def airplane(pen: Pen, rng: Random, colour: str) -> None:
    sweep, paint = rng.uniform(6, 13), shade(PAINTS[colour], 1.0 if colour == "white" else 0.82)
    outline = mirrored(
        30, 28 + 1.8j, 23 + 3j, 7 + 3j, 1 - sweep + 28j, -2 - sweep + 28j, -4 + 10j, -4 + 3j,
        -20 + 2.4j, -28 + 11j, -30.5 + 11j, -27.5 + 1.4j, -30,
    )  # fmt: skip
    if not pen.mark("airplane", colour, outline):
        return
    for side in (-10, 10):
        pen.rect(7, 3, shade(paint, 0.8), x=5, y=side, tall=3)
    pen.polygon(outline, shade(paint, 0.93), tall=4)
    pen.polygon(mirrored(30, 28 + 1.8j, 23 + 2.8j, -16 + 2.8j, -30), shade(paint, 1.06), tall=0.8)
    pen.line([25.5 - 1.6j, 26.5, 25.5 + 1.6j], 0.9, GLASS)
    pen.polygon(mirrored(-18, -26 + 1j, -31), PAINTS[rng.choice(["red", "blue", "gray"])])


def boat(pen: Pen, rng: Random) -> None:
    colour = rng.choices(["white", "blue", "red"], (10, 1, 1))[0]
    hull = mirrored(13, 9 + 2.4j, 3 + 4j, -6 + 4.2j, -12 + 3.5j)
    if not pen.in_view() or not pen.mark("ship", colour, hull):
        return
    pen.polygon(hull, PAINTS[colour], tall=1.8)
    pen.rect(4.5, 4.6, rng.choice([(176, 142, 100), (166, 174, 182), (70, 110, 160)]), x=-8.5)
    pen.polygon(mirrored(5.5 + 1.2j, 3 + 2.7j, -3 + 2.7j), GLASS)
    pen.rect(6.5, 4.6, WHITE, x=-1.5, tall=0.8)


def tree(pen: Pen, rng: Random, leaves: RGB, radius: float) -> None:
    if not pen.in_view(-radius):
        return
    leaves, lit = shade(leaves, rng.uniform(0.8, 1.2)), -pen.sun * radius
    pen.disc(radius * 0.9, shade(leaves, 0.72), tall=radius * 0.6)
    for step in range(9):
        spread = radius * (0.68 - 0.035 * step)
        centre = lit * 0.045 * step + spread * 1j ** (1.53 * step + rng.random())
        pen.disc(radius * (0.46 - 0.028 * step), shade(leaves, 0.84 + 0.07 * step), centre)


def grove(pen: Pen, rng: Random, number: int, width: float, height: float) -> None:
    leaves = rng.choice(LEAVES)
    for _ in range(number):
        spot = pen.at(rng.uniform(-width, width) / 2, rng.uniform(-height, height) / 2)
        tree(spot, rng, leaves, rng.uniform(5, 10))


def house(pen: Pen, roof: RGB, width: float, depth: float) -> None:
    """A hipped roof, each slope lit by how it faces the sun."""
    corners, ridge = rectangle(width, depth), max(width - depth, 0) / 2
    pen.polygon(corners, roof, tall=4)
    for index, facing in enumerate((-1j, 1, 1j, -1)):
        start, end = corners[index], corners[(index + 1) % 4]
        top = [ridge if corner.real > 0 else -ridge for corner in (end, start)]
        pen.polygon([start, end, *top], shade(roof, 1 - 0.2 * (pen.sun / facing).real))


def building(pen: Pen, rng: Random, roof: RGB, width: float, depth: float) -> None:
    """A flat roof with a parapet, seams and vents."""
    pen.rect(width, depth, shade(roof, 1.14), tall=6)
    pen.rect(width - 3, depth - 3, roof)
    for seam in range(8 - int(width / 2), int(width / 2) - 3, 8):
        pen.line([complex(seam, 2 - depth / 2), complex(seam, depth / 2 - 2)], 0.4, shade(roof, 0.9))
    for _ in range(int(width / 18)):
        pen.rect(5, 3.5, CONCRETE, rng.uniform(-0.4, 0.4) * width, rng.uniform(-0.3, 0.3) * depth, tall=1.5)
