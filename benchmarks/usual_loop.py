"""The peer: Pillow, a DataLoader and float32, as most projects embed a folder.

python -m benchmarks.usual_loop FOLDER same|resnet18|clip
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image

from indexer.parallel import cores


class Images(torch.utils.data.Dataset):
    def __init__(self, folder, transform):
        self.paths, self.transform = sorted(Path(folder).rglob("*.jpg")), transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        return self.transform(Image.open(self.paths[row]).convert("RGB"))


def network_and_transform(name, device):
    """Random weights take as long as trained ones."""
    if name == "same":
        from retrieval.models.registry import find_model
        from retrieval.models.scene.torch_runner import load_network

        encoder = load_network(find_model(None, "scene").archive()).image.to(device)
        return lambda batch: encoder(batch).mean((2, 3)), lambda image: np.array(image.resize((160, 160)))
    steps = torchvision.transforms
    transform = steps.Compose([steps.Resize(224), steps.CenterCrop(224), steps.ToTensor(), steps.Normalize(0.45, 0.22)])
    if name == "resnet18":
        return torchvision.models.resnet18(num_classes=512).to(device).eval(), transform
    from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

    clip = CLIPVisionModelWithProjection(CLIPVisionConfig()).to(device).eval()  # The defaults are ViT-B/32.
    return lambda batch: clip(batch).image_embeds, transform


if __name__ == "__main__":
    import faiss

    device = "cuda" if torch.cuda.is_available() else "cpu"
    network, transform = network_and_transform(sys.argv[2], device)
    index, (batch_size, workers) = faiss.IndexFlatIP(512), (256, cores() - 1) if device == "cuda" else (32, cores())
    loader = torch.utils.data.DataLoader(Images(sys.argv[1], transform), batch_size, num_workers=workers)
    with torch.no_grad():
        for batch in loader:
            index.add(torch.nn.functional.normalize(network(batch.to(device))).cpu().numpy())
