"""Monitor distilgpt2 while AdamW fine-tunes it on Python's reference manual.

Needs `pip install transformers`, a 350 MB download and about 8 GB of memory.
"""

from pydoc_data.topics import topics

import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import ModelOutput

import effsharp

NAME = "distilbert/distilgpt2"

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = AutoModelForCausalLM.from_pretrained(NAME, use_kernels=False).to(device).train()
tokens = AutoTokenizer.from_pretrained(NAME)(topics["specialnames"][:4000], truncation=True)
sequences = torch.tensor(tokens["input_ids"][: 14 * 32], device=device).view(7, 2, 32)
probe, *batches = [{"input_ids": ids, "labels": ids} for ids in sequences]


def next_token_loss(output: ModelOutput, labels: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(output.logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())


optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
monitor = effsharp.Monitor(
    model, next_token_loss, probe, optimizer, every=5, tol=1e-2, raw_sharpness=False, callback=print
)

for batch in batches:
    next_token_loss(model(**batch), batch["labels"]).backward()
    optimizer.step()
    optimizer.zero_grad()

print(monitor.to_frame().dropna(axis="columns").to_string(index=False))
