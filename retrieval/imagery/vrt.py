"""Finding and checking the files behind a VRT before GDAL opens it, because GDAL follows any address in one."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from retrieval import limits
from retrieval.errors import ImageError
from retrieval.imagery.formats import HEADER_BYTES, VRT, identify
from retrieval.location import reason_of

_SOURCE_KEYS = ("sourcefilename", "sourcedataset", "dempath")
_GDAL_ADDRESS = re.compile(r"^[/\\]vsi|^\w{2,}:|://|[<>]")
# Each of these makes GDAL open further datasets, or look for the sources somewhere else.
_UNCHECKABLE = re.compile(r"vrtprocesseddataset|geoloctransformer|root_path|arraysource|overview_file|group")
_MIN_READS_ALLOWED = 1000


@dataclass
class _Survey:
    """What has been learnt of a VRT and all that is nested in it."""

    top: Path
    sources: dict[Path, bool] = field(default_factory=dict)
    """Each file, and whether GDAL opens it as a dataset. It does not for a raw band."""
    reads: dict[str, int] = field(default_factory=dict)
    """For each VRT, how many times it reads a source to draw one band."""
    references: int = 0


def vrt_sources(vrt: Path) -> list[Path]:
    """Every file behind a VRT, through any nested VRTs. Raises ImageError unless all are local files."""
    return list(_survey(vrt).sources)


def vrt_datasets(vrt: Path) -> list[Path]:
    """Those of `vrt_sources` that GDAL opens as datasets."""
    return [source for source, is_dataset in _survey(vrt).sources.items() if is_dataset]


def _survey(vrt: Path) -> _Survey:
    survey = _Survey(vrt)
    try:
        reads = _count_reads(vrt, survey, depth=0)
    except OSError as error:
        raise ImageError(vrt, reason_of(error)) from error
    if reads > max(_MIN_READS_ALLOWED, limits.VRT_REPEATS * survey.references):
        raise ImageError(vrt, f"its nested VRTs repeat their sources, to {reads:,} reads for one band")
    return survey


def _count_reads(path: Path, survey: _Survey, depth: int) -> int:
    if (key := os.path.realpath(path)) in survey.reads:
        return survey.reads[key]
    with path.open("rb") as file:
        if identify(file.read(HEADER_BYTES)) is not VRT:  # GDAL goes by the content, whatever the suffix.
            return survey.reads.setdefault(key, 1)
    if depth == limits.VRT_DEPTH:
        raise ImageError(survey.top, f"its VRTs name one another in a loop, or are nested over {depth} deep")
    reads_by_part = [1]
    for part in _parse(path, survey.top):  # Each band, and the options of a warped or pansharpened VRT.
        is_dataset = _attributes(part).get("subclass", "").lower() != "vrtrawrasterband"
        reads = 0
        for parent in part.iter():
            for name, relative in _source_names(parent):
                raw = parent is part and not is_dataset
                source = Path(key).parent / name if (relative or str(int(raw))) == "1" else Path(name).absolute()
                if _GDAL_ADDRESS.search(name) or relative not in (None, "0", "1") or not os.path.isfile(source):
                    raise ImageError(survey.top, f"its source {name.partition('?')[0]} is not a local file")
                survey.sources[source] = survey.sources.get(source, False) or not raw
                survey.references += 1
                reads += _count_reads(source, survey, depth + 1)
        reads_by_part.append(reads)
    return survey.reads.setdefault(key, max(reads_by_part))


def _parse(path: Path, top: Path) -> ElementTree.Element:
    if path.stat().st_size > limits.VRT_BYTES:
        raise ImageError(top, f"{path.name} is over the limit of {limits.VRT_BYTES // 2**20} MiB for a VRT")
    if b"<!DOCTYPE" in (data := path.read_bytes()):  # GDAL would read its entities differently from Python.
        raise ImageError(top, f"{path.name} has a DOCTYPE, which a VRT must not have")
    try:
        parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True), encoding="utf-8")
        root = ElementTree.fromstring(data, parser)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise ImageError(top, f"damaged: {error}") from error
    for element in root.iter():
        attributes = _attributes(element)
        words = (_tag(element), attributes.get("subclass", ""), attributes.get("key", ""))
        if feature := next((word for word in words if _UNCHECKABLE.fullmatch(word.lower())), None):
            raise ImageError(top, f"it uses {feature}, which can name files that skyseek cannot check")
        settings = {**attributes, _tag(element): element.text or ""}
        if any(name.endswith("srs") and re.match(r"\s*(https?:|/vsi)", text, re.I) for name, text in settings.items()):
            raise ImageError(top, "it gives its coordinate system as an address")
    return root


def _source_names(parent: ElementTree.Element) -> list[tuple[str, str | None]]:
    """The sources that an element names, each with its `relativeToVRT`. GDAL takes attributes for elements too."""
    names: list[tuple[str, str | None]] = [
        (value, None) for key, value in _attributes(parent).items() if key in _SOURCE_KEYS
    ]
    for child in parent:
        if _tag(child) in _SOURCE_KEYS:
            relative = "nested markup" if len(child) else _attributes(child).get("relativetovrt")
            names.append(((child.text or "").lstrip(), relative))
    return names


def _tag(element: ElementTree.Element) -> str:
    return str(element.tag).rpartition("}")[2].lower()


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    """GDAL ignores the case of a name, and uses the first of two that differ only by it."""
    return {name.lower(): value for name, value in reversed(element.attrib.items())}
