"""The files that a VRT is made of."""

from pathlib import Path
from xml.etree import ElementTree

from retrieval.errors import ImageError

DEEPEST = 8


def sources_of(vrt: Path, depth: int = 0) -> list[Path]:
    """Every file behind a VRT. Anything but a local file is refused, since GDAL would fetch an address."""
    try:
        elements = list(ElementTree.parse(vrt).iter())
    except (ElementTree.ParseError, OSError) as error:
        raise ImageError(vrt, f"damaged: {error}") from error
    sources = []
    for element in elements:
        if element.tag.lower() in ("sourcefilename", "sourcedataset"):
            relative = {name.lower(): value for name, value in element.items()}.get("relativetovrt") == "1"
            name = (element.text or "").strip()
            source = vrt.parent / name if relative else Path(name)
            if not source.is_file():
                raise ImageError(vrt, f"its source {name} is not a local file")
            if depth == DEEPEST:
                raise ImageError(vrt, "its sources name one another in a loop")
            sources += [source, *(sources_of(source, depth + 1) if source.suffix.lower() == ".vrt" else ())]
    return list(dict.fromkeys(sources))
