"""Synthetic car parks seen from above, made of real cars. No dataset at hand boxes every car of a full one."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from indexer.training.region.crops import Crop, Objects
from indexer.training.region.sets import TrainingSet
from retrieval.imagery.open import open_image

CAR_SIZE = (20, 46)
"""Width and length at which cars are pasted, in pixels."""
CAR_PROPORTIONS = (1.8, 2.7)
"""A box this elongated holds a car that lies along an axis, and little else."""
MIN_LENGTH = 36
CARS_PER_SET = 500
ROOF_SHARE = 0.35


class CarParks:
    def __init__(self, sets: Sequence[TrainingSet], car: np.ndarray) -> None:
        """`car` is the class mask of a car."""
        self._car = car
        self.cars = [cars for one in sets if one.overhead and (cars := _cut_out_cars(one, car))]
        self._outline = Image.new("L", CAR_SIZE)
        ImageDraw.Draw(self._outline).rounded_rectangle((1, 1, CAR_SIZE[0] - 2, CAR_SIZE[1] - 2), 5, 255)
        self._outline = self._outline.filter(ImageFilter.GaussianBlur(0.7))

    def paste(self, ground: Image.Image, random: np.random.Generator) -> Crop:
        """A car park on a part of `ground`, at any angle and as blurred as a satellite sees it."""
        length = np.exp(random.uniform(np.log(15), np.log(44)))
        size, scale = np.array(ground.size), length / CAR_SIZE[1]
        lot_size = (size * random.uniform(0.5, 1.3, 2) / scale).clip(100, 640).astype(int)
        lot, centres = self._lot(lot_size, ground, random)
        sensor = min(1, random.uniform(11, 30) / length)  # Pixels of the sensor to one of the crop.
        shrunk = np.round(np.array(lot.size) * scale * sensor).astype(int)
        angle = random.uniform(0, 2 * np.pi) if random.random() < 0.55 else random.integers(4) * np.pi / 2
        angle += random.normal(0, 0.04)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        origin = size * random.uniform(0.15, 0.85, 2) - turn @ lot.size * scale / 2
        to_shrunk = np.diag(shrunk / lot.size / scale) @ turn.T
        affine = np.hstack([to_shrunk, -to_shrunk @ origin[:, None]]).ravel().tolist()
        small = lot.resize((int(shrunk[0]), int(shrunk[1])), Image.Resampling.LANCZOS)
        layer = small.transform(ground.size, Image.Transform.AFFINE, affine, Image.Resampling.BICUBIC)
        if random.random() < ROOF_SHARE:
            _draw_roof(ground, length, random)
            ground = ground.filter(ImageFilter.GaussianBlur(float(0.5 / sensor)))
        ground.paste(layer, mask=layer)
        # The box of a turned rectangle with rounded corners.
        centres, halves = origin + scale * centres @ turn.T, scale * (np.abs(turn) @ (np.array(CAR_SIZE) / 2 - 4) + 4)
        boxes = np.hstack([centres - halves, centres + halves])
        return Crop(ground, Objects.of(boxes, np.tile(self._car, (len(boxes), 1))), np.empty((0, 4)))

    def _lot(
        self, size: np.ndarray, ground: Image.Image, random: np.random.Generator
    ) -> tuple[Image.Image, np.ndarray]:
        """Double rows of stalls between aisles, and the centre of each parked car."""
        asphalt = np.exp(random.uniform(np.log(12), np.log(175))) * random.uniform(0.94, 1.06, 3)
        stains = [Image.fromarray(random.normal(1, 0.05, (n, n)).astype("f")).resize(size.tolist()) for n in (6, 90)]
        lot = Image.fromarray((np.prod(np.array(stains), 0)[..., None] * asphalt).clip(0, 255).astype(np.uint8))
        draw, (width, length) = ImageDraw.Draw(lot), CAR_SIZE
        stall, aisle, full = random.uniform(22, 30), random.uniform(40, 75), random.uniform(0, 1.3)
        median, island_share = random.uniform(8, 26) * (random.random() < 0.4), random.uniform(0, 0.2)
        paint, shadow = _colour(asphalt + random.uniform(0, 110)), random.normal(0, 2.5, 2).round().astype(int)
        depth, islands, centres = 2 * length + 8 + median, [], []
        for top in np.arange(random.uniform(2, 30), size[1] - length - 4, depth + aisle):
            if median:
                start, end = np.sort(random.uniform(-0.4, 0.4, 2) + np.array([0, 1])) * size[0]
                islands.append((start, top + length + 4, end, top + length + 4 + median))
            for left in np.arange(2, size[0] - stall, stall):
                if random.random() < island_share:
                    bottom = top + (depth if random.random() < 0.7 else length)
                    islands.append((left, top, left + stall, bottom))
                    continue
                for y in (y for y in (top, top + depth - length) if y + length + 4 < size[1]):
                    draw.line((left, y - 3, left, y + length + 3), paint)
                    if random.random() < full:
                        corner = random.normal((left + (stall - width) / 2, y), (0.8, 1.8)).round().astype(int)
                        cars = self.cars[random.integers(len(self.cars))]
                        car = cars[random.integers(len(cars))].rotate(180 * int(random.integers(2)))
                        lot.paste(_colour(0.4 * asphalt), (corner + shadow).tolist(), self._outline)
                        lot.paste(car, corner.tolist(), self._outline)
                        centres.append(corner + np.array(CAR_SIZE) / 2)
        _draw_islands(lot, islands, ground, random)
        return lot.convert("RGBA"), np.reshape(centres, (-1, 2))


def _draw_islands(
    lot: Image.Image, islands: Sequence[tuple[float, ...]], ground: Image.Image, random: np.random.Generator
) -> None:
    """Kerbed and planted. On dark asphalt they look like boats and piers, which the model must learn they are not."""
    shapes, kerb = Image.new("L", lot.size), _colour(random.uniform(70, 220) * random.uniform(0.9, 1.1, 3))
    for island in islands:
        ImageDraw.Draw(shapes).rounded_rectangle(island, 11, 255)
    lot.paste(ImageEnhance.Brightness(ground.resize(lot.size)).enhance(random.uniform(0.5, 1.4)), mask=shapes)
    draw = ImageDraw.Draw(lot)
    for island in islands:
        draw.rounded_rectangle(island, 11, outline=kerb, width=2)
        for x, y in random.uniform(island[:2], island[2:], (random.integers(7), 2)):
            draw.circle((x, y), random.uniform(2, 6), _colour(random.uniform((10, 20, 10), (50, 70, 40))))


def _draw_roof(ground: Image.Image, car_length: float, random: np.random.Generator) -> None:
    """A flat roof with vents and air conditioners, which are as small and as boxy as cars."""
    draw, tone = ImageDraw.Draw(ground), random.uniform(80, 240) * random.uniform(0.96, 1.04, 3)
    low, high = random.uniform(-0.2, 0.3, 2) * ground.size, random.uniform(0.6, 1.2, 2) * ground.size
    draw.rectangle([*low, *high], _colour(tone), _colour(1.3 * tone), 2)
    shadow = np.tile(random.normal(0, 0.08 * car_length, 2), 2)
    for corner in random.uniform(low, high, (random.integers(5, 40), 2)):
        unit = np.concatenate([corner, corner + car_length * random.uniform(0.12, 0.55, 2)])
        draw.rectangle((unit + shadow).tolist(), _colour(0.35 * tone))
        draw.rectangle(unit.tolist(), _colour(random.uniform(0.6, 1.7) * tone))
        draw.circle((unit[:2] + unit[2:]) / 2, random.uniform(0, 0.07 * car_length), _colour(0.4 * tone))


def _colour(tones: np.ndarray) -> tuple[int, ...]:
    return tuple(tones.clip(0, 255).astype(int).tolist())


def _cut_out_cars(source: TrainingSet, car: np.ndarray) -> list[Image.Image]:
    found = []
    for example in source.examples:
        sides = np.sort(example.boxes[:, 2:] - example.boxes[:, :2]).clip(1)
        straight = np.digitize(sides[:, 1] / sides[:, 0], CAR_PROPORTIONS) == 1
        boxes = example.boxes[(example.classes == car).all(1) & straight & (sides[:, 1] >= MIN_LENGTH)]
        found += [(example.path, tuple(box)) for box in boxes.round().astype(int).tolist()]
    cars = []
    for path, box in found[:: 1 + len(found) // CARS_PER_SET]:
        with open_image(path) as reader:
            image = reader.preview(box, 2 * CAR_SIZE[1]).convert("RGB")
        cars.append(
            (image.transpose(Image.Transpose.ROTATE_90) if image.width > image.height else image).resize(CAR_SIZE)
        )
    return cars
