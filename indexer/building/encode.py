"""The second stage of a build: from image files to vectors. No collection is touched, so it can run on any worker."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from indexer.building.executors import Executor, Models
from indexer.building.sources import Chunk, Source, read_header
from indexer.building.tiling import WHOLE, is_empty, tiles
from indexer.parallel import loader_processes, ordered_map, prefetch, raise_if_cancelled
from retrieval.errors import ImageError
from retrieval.imagery.open import open_image
from retrieval.location import Asset, is_remote
from retrieval.models.protocol import SceneEncoder
from retrieval.models.scene.model import SceneModel
from retrieval.store.writer import NewItem

if TYPE_CHECKING:
    from retrieval.models.nvjpeg import JpegEncoder

MIN_IMAGES_PER_JOB = 32
MAX_PIXELS_PER_JOB = 2**25
"""Of the files that are decoded whole. This bounds the memory that a GPU decodes into."""
MIN_IMAGES_FOR_PROCESSES = 2000


class ReadChunk(NamedTuple):
    chunk: Chunk
    items: Sequence[NewItem]
    """The place or time of each image that was read. Empty ones are left out."""
    error: ImageError | None = None
    digest: str | None = None
    changed: bool = False
    """Whether the file changed after the folder was listed, so that its header and its pixels may disagree."""

    @classmethod
    def checked(cls, chunk: Chunk, items: Sequence[NewItem], digest: str | None = None) -> "ReadChunk":
        """The result of a successful read. Call it after reading, since it checks that the file is unchanged."""
        if not (version := chunk.source.version):
            return cls(chunk, items)
        digest = digest or (version.digest(chunk.source.images) if chunk.is_last else None)
        return cls(chunk, items, digest=digest) if version.is_current() else cls(chunk, items, changed=True)


class Encoded(NamedTuple):
    chunks: Sequence[ReadChunk]
    vectors: np.ndarray
    """A row for each item of each chunk."""


def encode_images(
    model: SceneEncoder, paths: Sequence[Path], advance: Callable[[int], None] = lambda _: None
) -> np.ndarray:
    """A float32 vector for each whole image, made as `index` makes it. Raises ImageError if one cannot be read.

    `advance` is called with the number of images in each finished job.
    """

    def whole(path: Path) -> Chunk:
        if isinstance(header := read_header(path), ImageError):
            raise header
        if header.seconds is not None:
            raise ImageError(path, "it is a video, and not one image")
        return Chunk(Source(str(path), path, header))

    blocks = [np.empty((0, model.dimension), np.float32)]
    for encoded in ordered_map(_Encoder(model, None, np.float32), _jobs(map(whole, paths), model)):
        for read in encoded.chunks:
            if read.error or not read.items:
                raise read.error or ImageError(read.chunk.source.location, "every pixel is nodata")
        blocks.append(encoded.vectors)
        advance(len(encoded.chunks))
    return np.concatenate(blocks)


def encode_chunks(
    executor: Executor, chunks: Sequence[Chunk], bands: Sequence[int] | None
) -> Generator[Encoded, None, None]:
    """The chunks' float16 vectors, in order and a few chunks at a time."""
    if not chunks:
        return
    jobs = _jobs(chunks, model := executor.models.scene)
    many = sum(len(chunk.images) for chunk in chunks) >= MIN_IMAGES_FOR_PROCESSES
    if many and executor.uses_local_gpu and not is_remote(chunks[0].source.location) and loader_processes():
        yield from _Encoder(model, bands).map_with_processes(list(jobs))  # Threads keep a CPU busy, but not a GPU.
    else:
        yield from executor.map(partial(_encode_job, bands), jobs)


def gpu_jpeg_encoder(model: SceneEncoder) -> "JpegEncoder | None":
    """A faster way to encode whole JPEGs, if the model and its device have one. The first call is slow."""
    if not isinstance(model, SceneModel) or model.device != "cuda":
        return None
    from retrieval.models.nvjpeg import jpeg_encoder

    return jpeg_encoder(model)


def _jobs(chunks: Iterable[Chunk], model: SceneEncoder) -> Iterator[list[Chunk]]:
    job, images, pixels = [], 0, 0
    for chunk in chunks:
        job.append(chunk)
        header = chunk.source.header
        images += len(chunk.images)
        pixels += 0 if header.has_windows else header.width * header.height
        if images >= max(MIN_IMAGES_PER_JOB, model.batch_size) or pixels >= MAX_PIXELS_PER_JOB:
            yield job
            job, images, pixels = [], 0, 0
    if job:
        yield job


def _is_whole_jpeg(source: Source) -> bool:
    has_companions = source.version and source.version.files[1:]
    is_whole = list(source.sides) == [WHOLE] and not source.header.has_windows
    is_file = not isinstance(source.location, Asset)
    return is_whole and is_file and not has_companions and source.path.lower().endswith((".jpg", ".jpeg"))


def _encode_job(bands: Sequence[int] | None, models: Models, job: Sequence[Chunk]) -> Encoded:
    return _Encoder(models.scene, bands)(job)


class _Batch(NamedTuple):
    """The model's inputs for one call, as arrays or, between processes, as tensors."""

    finished: list[ReadChunk]
    """The chunks whose reading ended during this batch."""
    jpeg_lengths: list[int]
    """For each image, its number of bytes in `jpegs`, or 0 if it is in `pixels`."""
    jpegs: Any
    pixels: Any

    @classmethod
    def of(cls, finished: list[ReadChunk], images: Sequence[np.ndarray | bytes]) -> "_Batch":
        lengths = [len(image) if isinstance(image, bytes) else 0 for image in images]
        jpegs = np.frombuffer(bytearray().join(image for image in images if isinstance(image, bytes)), np.uint8)
        return cls(finished, lengths, jpegs, np.array([image for image in images if not isinstance(image, bytes)]))


@dataclass(frozen=True)
class _Encoder:
    model: SceneEncoder
    bands: Sequence[int] | None
    dtype: type = np.float16
    """Rounding is slow enough that the workers should do it, and not the one writer."""

    def __call__(self, job: Sequence[Chunk], batches: Iterable[_Batch] | None = None) -> Encoded:
        """`batches` are the job's inputs, if they have been read already."""
        on_gpu, chunks, blocks = self._jpeg_encoder(job), [], []
        for batch in batches or self._batches(job, on_gpu):
            is_jpeg = np.array(batch.jpeg_lengths) > 0
            vectors: np.ndarray = np.empty((len(is_jpeg), self.model.dimension), self.dtype)
            if on_gpu and is_jpeg.any():
                if (decoded := on_gpu(np.asarray(batch.jpegs), list(filter(None, batch.jpeg_lengths)))) is None:
                    return self(job, self._batches(job, None))  # Pillow reads the whole job again.
                vectors[is_jpeg] = decoded
            if len(batch.pixels):
                vectors[~is_jpeg] = self.model.embed_images(np.asarray(batch.pixels))
            chunks += batch.finished
            blocks.append(vectors)
        return Encoded(chunks, np.concatenate(blocks))

    def map_with_processes(self, jobs: Sequence[Sequence[Chunk]]) -> Iterator[Encoded]:
        import torch

        on_gpu = self._jpeg_encoder(chain.from_iterable(jobs))

        def read(job: Sequence[Chunk]) -> list[_Batch] | None:
            if sum(len(chunk.images) for chunk in job) > 2 * self.model.batch_size:  # Too large for shared memory.
                return None
            return [
                batch._replace(jpegs=torch.from_numpy(batch.jpegs), pixels=torch.from_numpy(batch.pixels))
                for batch in self._batches(job, on_gpu)
            ]

        return ordered_map(lambda both: self(*both), zip(jobs, prefetch(read, jobs), strict=True))

    def _jpeg_encoder(self, chunks: Iterable[Chunk]) -> "JpegEncoder | None":
        return gpu_jpeg_encoder(self.model) if any(_is_whole_jpeg(chunk.source) for chunk in chunks) else None

    def _batches(self, job: Sequence[Chunk], on_gpu: "JpegEncoder | None") -> Iterator[_Batch]:
        finished: list[ReadChunk] = []
        images: list[np.ndarray | bytes] = []
        for chunk in job:
            items, digest = [], None
            try:
                for item, image in self._read(chunk.source, chunk.images, on_gpu):
                    raise_if_cancelled()
                    if len(images) == self.model.batch_size:
                        yield _Batch.of(finished, images)
                        finished, images = [], []
                    items.append(item)
                    images.append(image)
                    digest = hashlib.sha256(image).hexdigest() if isinstance(image, bytes) else None
                finished.append(ReadChunk.checked(chunk, items, digest))
            except ImageError as error:
                finished.append(ReadChunk(chunk, items, error))
        yield _Batch.of(finished, images)

    def _read(
        self, source: Source, span: range, on_gpu: "JpegEncoder | None"
    ) -> Iterator[tuple[NewItem, np.ndarray | bytes]]:
        header = source.header
        if on_gpu and _is_whole_jpeg(source) and (jpeg := on_gpu.read(source.location)):
            yield NewItem(footprint=header.footprint), jpeg
            return
        boxes = list(islice(tiles(header.width, header.height, source.sides), span.start, span.stop))
        with open_image(source.location, self.bands) as image:
            if (image.width, image.height) != (header.width, header.height):
                raise ImageError(source.location, "it was replaced during the build; the next run will read it")
            image.prefetch(boxes)
            for box, footprint in zip(boxes, image.footprints(boxes), strict=True):
                if not is_empty(pixels := self.model.view(image, box), tile=box is not None):
                    yield NewItem(box, footprint), pixels[..., :3]
