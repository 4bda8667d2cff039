"""The training images with their captions, and which of them match within a batch."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from indexer.datasets.dataset import Captioned


class Matches(NamedTuple):
    captions: Tensor
    """[T]: the indices in `Pairs.texts` of a batch's distinct captions."""
    counts: Tensor
    """[N, T]: how often each image has each."""
    rivals: Tensor
    """[N, T]: whether the image's own folder has the caption. A model that is asked to tell folders apart does it by
    their compression and their captions' style, and then fails on any other source."""


class Pairs:
    def __init__(self, folders: Sequence[Captioned], reading: Callable[[str], Hashable]) -> None:
        """Captions with the same `reading` are one, and those with an empty reading are left out."""
        readings = {text: read for folder in folders for text in dict.fromkeys(folder.texts) if (read := reading(text))}
        distinct = {read: text for text, read in readings.items()}
        indices = {read: index for index, read in enumerate(distinct)}
        images = [
            (path, number, own)
            for number, folder in enumerate(folders)
            for path, texts in zip(folder.paths, folder.captions, strict=True)
            if (own := [indices[readings[text]] for text in texts if text in readings])
        ]
        self.texts = list(distinct.values())
        self.paths = [path for path, _, _ in images]
        self.folders = torch.tensor([number for _, number, _ in images])
        owns = [torch.tensor(own) for _, _, own in images]
        self.own = pad_sequence(owns, batch_first=True, padding_value=-1) if owns else torch.empty(0, 0)

    def __len__(self) -> int:
        return len(self.paths)

    def matches(self, rows: Tensor, device: str, limit: int | None = None) -> Matches:
        """With `limit`, each image brings only that many of its captions, at random."""
        own = self.own[rows]
        brought = own.gather(1, (torch.rand(own.shape) * (own >= 0)).argsort(1, descending=True)[:, :limit])
        captions = brought[brought >= 0].unique()
        counts = (own.to(device)[..., None] == captions.to(device)).sum(1).float()
        folders = functional.one_hot(self.folders[rows]).float().to(device)
        return Matches(captions, counts, folders @ (folders.T @ counts) > 0)
