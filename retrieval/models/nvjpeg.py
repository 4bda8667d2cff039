"""Decoding JPEGs on the GPU, with nvJPEG through torchcodec. It is several times faster than all of a CPU's cores.

Only plain JPEGs come this way. Whatever goes wrong, the caller is told to let Pillow decode the files.
"""

import io
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from PIL import ExifTags, Image
from torch import Tensor
from torch.nn import functional

from retrieval.errors import first_sentence
from retrieval.location import as_os_errors
from retrieval.models.protocol import unit
from retrieval.models.scene.model import SceneModel
from retrieval.terminal import log

STREAMS = 6
SMALL_BATCH = 64
MIN_AGREEMENT = 0.99
MAX_SIDE = 4096
"""A larger JPEG is better shrunk while it is decoded, which only Pillow does."""
MAX_METADATA_BYTES = 2**16
END_OF_JPEG = b"\xff\xd9"
# Each component's id and sampling: grey, and YCbCr at 4:4:4, 4:2:2 and 4:2:0.
_PLAIN_COMPONENTS = [[(1, 1, 1)], *([(1, *luma), (2, 1, 1), (3, 1, 1)] for luma in ((1, 1), (2, 1), (2, 2)))]

_encoders: "WeakKeyDictionary[SceneModel, JpegEncoder | None]" = WeakKeyDictionary()
_starting = threading.Lock()


def jpeg_encoder(model: SceneModel) -> "JpegEncoder | None":
    """The model's one JpegEncoder, or None if nvJPEG does not work here."""
    with _starting:
        if model not in _encoders:
            try:
                _encoders[model] = JpegEncoder(model)
            except (ImportError, OSError, RuntimeError) as error:  # No matching CUDA in torchcodec, or no memory.
                _encoders[model], cause = None, first_sentence(error)
                log.warning("The CPU decodes JPEGs, which is slower, because nvJPEG did not start: %s", cause)
        return _encoders[model]


class JpegEncoder:
    """From JPEG files to a scene model's vectors, without their pixels leaving the GPU."""

    def __init__(self, model: SceneModel) -> None:
        runner, side = model.gpu_runner, model.config.image_size
        self._side, self._streams = side, Queue[torch.cuda.Stream]()
        for _ in range(STREAMS):
            self._streams.put(torch.cuda.Stream())
        blanks = [torch.zeros(n, side, side, 3, dtype=torch.uint8).cuda() for n in (model.batch_size, SMALL_BATCH)]
        jpeg, pixels = _test_image(side)
        # nvJPEG and cuDNN each take half a second to start, and neither may do so while a graph is captured.
        with ThreadPoolExecutor(1) as pool:
            trial = pool.submit(self._decode, [torch.from_numpy(jpeg)])
            for blank in blanks:
                runner.encode(blank)
        trial.result()
        self._large, self._small = (CapturedGraph(runner.encode, blank) for blank in blanks)
        if self._encode(jpeg, [len(jpeg)])[0] @ unit(runner(pixels[None]))[0] < MIN_AGREEMENT:
            raise RuntimeError("it and Pillow decode a test image differently")

    def __call__(self, data: np.ndarray, lengths: Sequence[int]) -> np.ndarray | None:
        """Vectors for files from `read`, given as their joined bytes and their lengths. None if the GPU fails."""
        try:
            return self._encode(data, lengths)
        except RuntimeError as error:
            log.debug("nvJPEG failed on a batch: %s", error)
            return None

    @staticmethod
    def read(path: Path) -> bytes | None:
        """A file's bytes, if it is a JPEG that nvJPEG and Pillow decode alike."""
        try:
            with as_os_errors(path), path.open("rb") as file, Image.open(file, formats=["JPEG"]) as image:
                if not _is_plain(image) or file.seek(0, io.SEEK_END) > image.width * image.height + MAX_METADATA_BYTES:
                    return None
                file.seek(0)
                data = file.read()
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            return None
        return data if data.endswith(END_OF_JPEG) else None  # nvJPEG would decode a truncated file without an error.

    def _encode(self, data: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
        pixels = self._decode(torch.from_numpy(data).split(list(lengths)))
        graph = self._large if 2 * len(pixels) > self._large.size else self._small
        return functional.normalize(torch.cat([graph(batch) for batch in pixels.split(graph.size)])).cpu().numpy()

    def _decode(self, files: Sequence[Tensor]) -> Tensor:
        """On a stream of its own, so that decoding overlaps the network and other threads' decoding."""
        from torchcodec.decoders import decode_jpeg  # type: ignore[attr-defined]

        stream = self._streams.get()
        try:
            with torch.cuda.stream(stream):
                pixels = resized(list(decode_jpeg(list(files), device="cuda")), self._side)
            stream.synchronize()
            return pixels
        finally:
            self._streams.put(stream)


class CapturedGraph:
    """A function's kernels as a CUDA graph. Launching them one by one would keep the GIL half of the time."""

    def __init__(self, function: Callable[[Tensor], Tensor], blank: Tensor) -> None:
        self.size, self._input = len(blank), blank
        self._graph, self._lock = torch.cuda.CUDAGraph(), threading.Lock()
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._output = function(blank)

    def __call__(self, batch: Tensor) -> Tensor:
        with self._lock:
            self._input[: len(batch)] = batch
            self._graph.replay()
            return self._output[: len(batch)].clone()


def resized(images: Sequence[Tensor], side: int) -> Tensor:
    """Bytes [3, H, W] each to [N, side, side, 3], by the filter that Pillow calls bilinear."""
    places, pixels = defaultdict(list), images[0].new_empty(len(images), side, side, 3)
    for place, image in enumerate(images):
        places[image.shape].append(place)
    for alike in places.values():
        planes = torch.stack([images[place] for place in alike]).to(torch.half if pixels.is_cuda else torch.float)
        small = functional.interpolate(planes, (side, side), mode="bilinear", antialias=True)
        pixels[alike] = small.round().byte().permute(0, 2, 3, 1)
    return pixels


def _is_plain(image: Any) -> bool:
    """nvJPEG refuses CMYK, takes RGB for YCbCr, ignores EXIF's orientation, and is slow at progressive files."""
    components = [layer[:3] for layer in image.layer]
    return (
        max(image.size) <= MAX_SIDE
        and "progressive" not in image.info
        and components in _PLAIN_COMPONENTS
        and (len(components) == 1 or image.info.get("adobe_transform", 1) == 1)
        and ("exif" not in image.info or image.getexif().get(ExifTags.Base.Orientation, 1) == 1)
    )


def _test_image(side: int) -> tuple[np.ndarray, np.ndarray]:
    """A colourful JPEG's bytes, and its pixels by Pillow."""
    colours = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    Image.fromarray(colours).resize((256, 256)).save(file := io.BytesIO(), "JPEG")
    pixels = Image.open(file).resize((side, side), Image.Resampling.BILINEAR)
    return np.array(file.getbuffer()), np.asarray(pixels)
