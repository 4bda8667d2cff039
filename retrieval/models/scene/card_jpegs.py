"""JPEGs to vectors without leaving the card, which decodes them several times faster than all of a CPU's cores."""

import io
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from retrieval.models.protocol import JpegsRefused, unit
from retrieval.models.scene.torch_runner import ImageRunner
from retrieval.terminal import log

DECODERS = 6
SMALL_BATCH = 64
LEAST_AGREEMENT = 0.99


class CardJpegs:
    def __init__(self, runner: ImageRunner, side: int, batch_size: int) -> None:
        self._side, self._streams = side, Queue[torch.cuda.Stream]()
        for _ in range(DECODERS):
            self._streams.put(torch.cuda.Stream())
        blanks = [torch.zeros(size, side, side, 3, dtype=torch.uint8).cuda() for size in (batch_size, SMALL_BATCH)]
        jpeg, pixels = _test_card(side)
        # Each library takes half a second to start, and neither may do so while a graph is recorded.
        with ThreadPoolExecutor(1) as beside:
            trial = beside.submit(self._decoded, [torch.from_numpy(jpeg)])
            for blank in blanks:
                runner.encode(blank)
        trial.result()
        self._large, self._small = (Recording(runner.encode, blank) for blank in blanks)
        if self(jpeg, [len(jpeg)])[0] @ unit(runner(pixels[None]))[0] < LEAST_AGREEMENT:
            raise JpegsRefused("this card and Pillow see a JPEG differently")

    @classmethod
    def open(cls, runner: ImageRunner, side: int, batch_size: int) -> "CardJpegs | None":
        try:
            return cls(runner, side, batch_size)
        except (ImportError, OSError, RuntimeError, JpegsRefused) as error:  # No CUDA in torchcodec, or no room.
            log.debug("The CPU decodes JPEGs: %s", error)
            return None

    def __call__(self, data: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
        try:
            pixels = self._decoded(torch.from_numpy(data).split(list(lengths)))
            recording = self._large if 2 * len(pixels) > self._large.size else self._small
            vectors = torch.cat([recording(batch) for batch in pixels.split(recording.size)])
            return functional.normalize(vectors).cpu().numpy()
        except RuntimeError as error:
            raise JpegsRefused(str(error)) from error

    def _decoded(self, files: Sequence[Tensor]) -> Tensor:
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


class Recording:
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


def _test_card(side: int) -> tuple[np.ndarray, np.ndarray]:
    """A colourful JPEG's bytes, and its pixels by Pillow."""
    colours = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    Image.fromarray(colours).resize((256, 256)).save(file := io.BytesIO(), "JPEG")
    pixels = Image.open(file).resize((side, side), Image.Resampling.BILINEAR)
    return np.array(file.getbuffer()), np.asarray(pixels)
