"""Published mR on the standard benchmarks, and recognising a copy of one."""

from dataclasses import dataclass

from indexer.evaluation.benchmarks import Benchmark
from retrieval.imagery.open import open_image


@dataclass(frozen=True)
class Standard:
    name: str
    images: int
    test_images: int
    side: int
    suffix: str
    rows: dict[str, float]


STANDARDS = (
    Standard("UCM-Captions", 2100, 210, 256, ".tif", {"AMFMN": 46.08, "RemoteCLIP ViT-B/32": 56.36}),
    Standard(
        *("RSICD", 10921, 1093, 224, ".jpg"),
        {
            "AMFMN": 16.42,
            "GaLR, not re-ranked": 18.62,
            "PIR": 24.46,
            "RemoteCLIP ViT-B/32": 35.26,
            "GeoRSCLIP, fine-tuned": 38.87,
        },
    ),
    Standard(
        *("RSITMD", 4743, 452, 256, ".tif"),
        {
            "AMFMN": 29.72,
            "GaLR, not re-ranked": 31.00,
            "PIR": 38.24,
            "RemoteCLIP ViT-B/32": 49.38,
            "GeoRSCLIP, fine-tuned": 51.81,
        },
    ),
)


def recognise(benchmark: Benchmark) -> tuple[Standard, str] | None:
    """The standard whose test split has this size, and a sentence on how this copy compares with it."""
    names, captions = benchmark.examples.paths, benchmark.examples.owners
    standard = next((one for one in STANDARDS if benchmark.split == "test" and one.test_images == len(names)), None)
    if not standard or abs(len(captions) - 5 * len(names)) > 25:
        return None
    note = f"The test split has the size of {standard.name}'s, so its published figures are shown."
    if benchmark.missing:
        return standard, note
    with open_image(names[0]) as image:
        total = len(benchmark.dataset.captions.texts)
        differences = [
            f"{own} where the standard has {usual}"
            for own, usual in (
                (f"{total:,} images", f"{standard.images:,} images"),
                (f"{image.width} px", f"{standard.side} px"),
                (f"{names[0].suffix.lower()} files", f"{standard.suffix} files"),
            )
            if own != usual
        ]
    return standard, note + (f" This copy is not the standard one: {'; '.join(differences)}." if differences else "")
