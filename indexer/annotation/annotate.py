"""`annotate`: label a folder's objects for other tools."""

from pathlib import Path

from indexer.annotation.formats import WRITERS, Labelled, Thing
from indexer.datasets.classes import describe, read_classes
from indexer.datasets.walk import walk
from retrieval.errors import DatasetError, ImageError
from retrieval.files import replacing
from retrieval.imagery.open import open_image
from retrieval.imagery.video import is_video
from retrieval.models.registry import find_model, load_region_model
from retrieval.terminal import log, progress


def annotate(
    folder: str | Path,
    output: str | Path,
    format: str = "coco",
    *,
    classes: str | Path | None = None,
    model: str | Path | None = None,
    min_confidence: float = 0.5,
    force: bool = False,
    device: str = "auto",
) -> list[Labelled]:
    """Write label files into the folder `output`, or for COCO into the file if `output` ends in .json."""
    root, output = Path(folder), Path(output)
    single = format == "coco" and output.suffix.lower() == ".json"
    if not force and output.exists() and (output.is_file() or any(output.iterdir())):
        raise DatasetError(f"{output} already exists. Choose another name, or pass --force to write over its labels.")
    if not (paths := [path for path in walk(root).images if not is_video(path)]):
        raise DatasetError(f"{root} holds no images.")
    detector = load_region_model(find_model(model, "region"), device)
    wanted = describe(read_classes(classes), detector.classes) if classes else detector.classes
    # The model's other classes compete too, or asking for buses alone would make a bus of every car.
    rivals = [text for name, text in detector.classes.items() if name not in wanted]
    descriptions, images = detector.embed_texts([*wanted.values(), *rivals]), []
    with progress("Finding objects", len(paths)) as advance:
        for path in paths:
            try:
                with open_image(root / path) as picture:
                    boxes, confidences, vectors = detector.find(picture, min_confidence)
            except ImageError as error:
                log.warning("Skipped %s", error)
            else:
                things = map(Thing, (vectors @ descriptions.T).argmax(1).tolist(), boxes.tolist(), confidences.tolist())
                images.append(
                    Labelled(path, picture.width, picture.height, [one for one in things if one.kind < len(wanted)])
                )
            advance(1)
    for name, text in list(WRITERS[format](images, list(wanted))):
        file = output if single else output / name
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as scratch:
            scratch.write_text(text, "utf-8")
    return images
