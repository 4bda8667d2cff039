"""From files to region vectors. Nothing here touches the collection, so a job can run on any worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from indexer.building.options import BuildOptions
from indexer.datasets.boxes.record import Boxes
from retrieval.errors import ImageError
from retrieval.imagery.georeference import Georeference
from retrieval.imagery.open import open_image
from retrieval.imagery.video import frames, is_video

if TYPE_CHECKING:
    from retrieval.models.region.model import Detections, RegionModel


class Search(NamedTuple):
    """One job: a file, or a share of a large scene's windows."""

    path: str
    own: Boxes | None = None
    part: int = 0
    parts: int = 1


class Sighted(NamedTuple):
    found: "Detections"
    place: Georeference | None = None
    times: np.ndarray | None = None
    """For a recording, [N, 3]: when each object is shown, and when it was first and last seen."""


@dataclass(frozen=True)
class Finder:
    root: Path
    options: BuildOptions

    def __call__(self, model: "RegionModel", search: Search) -> Sighted | ImageError:
        from indexer.building.tracks import follow
        from retrieval.models.region.model import Detections

        path = self.root / search.path
        try:
            if is_video(search.path) and not search.own:
                sightings = ((time, model.find(frame)) for time, frame in frames(path, self.options.every))
                found, times = follow(sightings, model.config.dimension)
                return Sighted(found, times=times)
            with open_image(path, self.options.bands) as picture:
                if not search.own:
                    return Sighted(model.find(picture, part=search.part, parts=search.parts), picture.georeference)
                boxes = search.own.in_pixels(picture.width, picture.height)
                return Sighted(
                    Detections(boxes, np.ones(len(boxes)), model.embed_boxes(picture, boxes)), picture.georeference
                )
        except ImageError as error:
            return error
