"""Fine-tune distilgpt2 with Hugging Face's Trainer, and monitor it with one more line.

Needs `pip install ".[transformers]"` in a clone, a 350 MB download and about 3 GB of memory.
"""

from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

from effsharp.callbacks import HuggingFaceMonitor

NAME = "distilbert/distilgpt2"

model = AutoModelForCausalLM.from_pretrained(NAME, use_kernels=False)
tokens = AutoTokenizer.from_pretrained(NAME)(topics["specialnames"][:6000], truncation=True)
sequences = torch.tensor(tokens["input_ids"][: 24 * 32]).view(24, 32)

callback = HuggingFaceMonitor()
Trainer(
    model,
    TrainingArguments(
        "distilgpt2", per_device_train_batch_size=4, max_steps=20, save_strategy="no"
    ),
    train_dataset=[{"input_ids": ids, "labels": ids} for ids in sequences],
    callbacks=[callback],
).train()

print(callback.monitor.to_frame()[["step", "loss", "state", "lr", "max_stable_lr", "margin"]])
