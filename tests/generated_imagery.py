"""Writing videos and sidecar files for the tests of imagery, and reading an image as skyseek shows it."""

from fractions import Fraction

import av
import numpy as np
from rasterio.crs import CRS

from retrieval.imagery.open import open_image
from tests.generated_data import UTM, bands_of, scene

IMAGE = scene(kind="harbor")
RGB = bands_of(IMAGE)
_PANORAMA = np.random.default_rng(0).integers(0, 255, (8, 60, 3), np.uint8).repeat(8, 0).repeat(8, 1)


def shown(source, bands=None, **options):
    with open_image(source, bands, **options) as image:
        return np.asarray(image.preview(None, 10_000))


def footprint(source, box=None):
    with open_image(source) as image:
        return image.footprint(box)


def alike(one, other):
    return np.corrcoef(np.ravel(one[..., :3]), np.ravel(other))[0, 1] > 0.97


def distinct_bands(names):
    """A 16-bit band of its own noise for each name, so that `bands_shown` can tell them apart."""
    noise = np.random.default_rng(0).integers(300, 3000, (len(names), 16, 16), np.uint16)
    return dict(zip(names, noise.repeat(2, 1).repeat(2, 2), strict=True))


def bands_shown(pixels, bands):
    return [
        max(bands, key=lambda name: np.corrcoef(pixels[..., channel].ravel(), bands[name].ravel())[0, 1])
        for channel in range(3)
    ]


def write_world_file(path, prj=".prj"):
    """The grid and coordinate system that `write_raster` uses. A world file gives the centre of the first pixel."""
    path.write_text("0.5\n0\n0\n-0.5\n500000.25\n4999999.75\n")
    if prj:
        path.with_suffix(prj).write_text(CRS.from_string(UTM["crs"]).to_wkt(version="WKT1_ESRI"))


def video_frame(number):
    """The view of a camera that pans by one pixel for each frame."""
    return np.ascontiguousarray(_PANORAMA[:, number : number + 96])


def write_video(path, numbers, container=None, codec="libx264", rate=25, metadata=None, **options):
    with av.open(str(path), "w", format=container) as file:
        file.metadata.update(metadata or {})
        stream = file.add_stream(codec, rate=rate, options=options)
        context = stream.codec_context
        context.width, context.height, context.thread_count = 96, 64, 1
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for position, number in enumerate(numbers):
            frame = av.VideoFrame.from_ndarray(video_frame(number), "rgb24")
            frame.pts, frame.time_base = position, Fraction(1, rate)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path
