"""The longest jobs that users commonly give `index`: a whole Sentinel-2 tile, and an hour of 1080p video.

    python -m benchmarks.long_jobs EUROSAT VIDEO WORK [TILE_SIDE [MINUTES [MINUTES_WITH_OBJECTS]]]

The tile is a mosaic of EuroSAT's chips, stored as ESA stores a true-colour image: lossless JPEG 2000 in blocks of
1,024 px. The video is the start of VIDEO, enlarged and repeated. The inputs are kept in WORK.
"""

import random
import sys
import tempfile
from itertools import islice
from pathlib import Path

import av
import numpy as np
import rasterio
from PIL import Image
from rasterio.transform import from_origin

from benchmarks.measure import cpu_description, row, skyseek
from retrieval import Collection

CHIP, FRAME_RATE, CLIP_SECONDS, KEYFRAME_SECONDS = 64, 30, 20, 2


def write_tile(path, eurosat, side):
    chips = [np.asarray(Image.open(chip)) for chip in random.Random(0).sample(sorted(eurosat.rglob("*.jpg")), 2000)]
    grid = np.array(chips)[np.random.default_rng(0).integers(len(chips), size=[side // CHIP + 1] * 2)]
    bands = grid.transpose(4, 0, 2, 1, 3).reshape(3, len(grid) * CHIP, -1)[:, :side, :side]
    place = {"crs": "EPSG:32632", "transform": from_origin(600_000, 5_200_000, 10, 10)}
    layout = {"reversible": "yes", "quality": 100, "blockxsize": 1024, "blockysize": 1024}
    with rasterio.open(path, "w", "JP2OpenJPEG", side, side, 3, dtype="uint8", **place, **layout) as file:
        file.write(bands)


def write_clip(path, source):
    with av.open(source) as given, av.open(path, "w") as clip:
        options = {"preset": "veryfast", "g": str(KEYFRAME_SECONDS * FRAME_RATE), "b": "4M"}
        stream = clip.add_stream("h264", FRAME_RATE, options, width=1920, height=1080)
        for frame in islice(given.decode(video=0), CLIP_SECONDS * FRAME_RATE):
            larger = frame.reformat(1920, 1080, "yuv420p").to_ndarray()
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(larger, "yuv420p")))
        clip.mux(stream.encode())


def write_repeats(path, clip, minutes):
    with av.open(path, "w") as video:
        for repeat in range(minutes * 60 // CLIP_SECONDS):
            with av.open(clip) as given:
                stream = video.streams[0] if repeat else video.add_stream_from_template(given.streams.video[0])
                for packet in filter(lambda packet: packet.size, given.demux()):
                    shift = round(repeat * CLIP_SECONDS / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    video.mux(packet)


def made(path, write, *arguments):
    if not path.exists():
        write(path, *arguments)
    return path


def measure(title, source, *options):
    with tempfile.TemporaryDirectory() as scratch:
        run = skyseek("index", source, "-o", path := Path(scratch, "a.sky"), *options)
        with Collection.open(path, "cpu") as collection:
            row(title, collection.info()["images"], *run)


def inputs(eurosat, video, work, side=10_980, minutes=60, minutes_with_objects=2):
    (work := Path(work)).mkdir(parents=True, exist_ok=True)
    clip = made(work / "clip.mp4", write_clip, video)
    lengths = [int(minutes), int(minutes_with_objects)]
    long, short = (made(work / f"{length}.mp4", write_repeats, clip, length) for length in lengths)
    return {
        f"a tile of {int(side):,} px": [made(work / f"{side}.jp2", write_tile, Path(eurosat), int(side))],
        f"{minutes} minutes of video": [long],
        f"{minutes_with_objects} minutes, with objects": [short, "--regions"],
    }


if __name__ == "__main__":
    print(cpu_description())
    row("index", "tiles or frames", "seconds", "peak MB")
    for title, arguments in inputs(*sys.argv[1:]).items():
        measure(title, *arguments)
