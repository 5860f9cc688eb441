"""`effsharp.report` on a pretrained ResNet-18, and PyHessian on the quantities that both have.

python benchmarks/report.py [PAGE.html]

It downloads timm/resnet18.a1_in1k, and needs CIFAR-10 as the workflow does.
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import pyhessian
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torchvision.models import resnet18

import effsharp
from effsharp.experiments.data.cifar10 import Settings

IMAGES, STEPS = 128, 20


def fine_tuned() -> tuple[nn.Module, torch.optim.Optimizer, Any]:
    """With a new head, after a few steps of AdamW on other images."""
    torch.manual_seed(0)
    x, y = Settings(samples=IMAGES * (STEPS + 1)).load().to(torch.float32).train
    model = resnet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    model.fc = nn.Linear(model.fc.in_features, 10)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    data, *batches = zip(x.split(IMAGES), y.split(IMAGES), strict=True)
    for images, labels in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    return model.eval(), optimizer, data


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    started = time.monotonic()
    return function(), time.monotonic() - started


def removed_eig(matrix: torch.Tensor, eigenvectors: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """PyHessian's density calls `torch.eig`, which torch no longer has."""
    values, vectors = torch.linalg.eigh(matrix)
    return values[:, None], vectors


def main() -> None:
    torch.set_num_threads(2)
    (model, optimizer, data), loss_fn = fine_tuned(), nn.CrossEntropyLoss()
    page, seconds = timed(lambda: effsharp.report(model, loss_fn, data, optimizer))
    for path in sys.argv[1:]:
        page.save(path)
    print(f"{page}\n{seconds:.0f} s in all. Left out: {page.left_out or 'nothing'}")
    print(*(f"{part}: {own:.0f} s" for part, own in page.seconds.items()), sep="\n")
    print(page.top, page.bottom, page.trace, page.density, page.landscape, sep="\n")

    warnings.simplefilter("ignore")
    model.zero_grad()
    peer = pyhessian.hessian(model, loss_fn, data=data, cuda=False)
    (values, _), seconds = timed(lambda: peer.eigenvalues(top_n=3))
    print(f"PyHessian's top eigenvalues: {values} in {seconds:.0f} s")
    terms, seconds = timed(lambda: peer.trace(maxIter=page.trace.products, tol=0))
    print(f"Its trace from as many probes: {sum(terms) / len(terms):.0f} in {seconds:.0f} s")
    torch.eig = removed_eig
    probes = max(len(page.density.nodes) // 64, 1)
    _, seconds = timed(lambda: peer.density(len(page.density.nodes) // probes, probes))
    print(f"Its density with as many nodes: {seconds:.0f} s")


if __name__ == "__main__":
    main()
