"""Find the rate for fine-tuning MiniLM, then train at it under the monitor.

The task is to tell which of four modules of Python a line of code is from. Needs
`pip install "./envs/library[transformers]"` in a clone, and a 90 MB download.
"""

import importlib
import inspect

import transformers

from effsharp.callbacks import HuggingFaceMonitor, find_huggingface_lr

NAME = "sentence-transformers/all-MiniLM-L6-v2"
MODULES = ["calendar", "fractions", "ftplib", "shutil"]

transformers.set_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=4)
data = [
    {**tokenizer(line, truncation=True, max_length=12), "labels": label}
    for label, name in enumerate(MODULES)
    for line in sorted({*inspect.getsource(importlib.import_module(name)).splitlines()})
    if len(line.strip()) > 20
]
args = transformers.TrainingArguments(
    "minilm", max_steps=150, warmup_steps=15, save_strategy="no", disable_tqdm=True
)

monitor = HuggingFaceMonitor()
trainer = transformers.Trainer(
    model, args, train_dataset=data, processing_class=tokenizer, callbacks=[monitor]
)
print(advice := find_huggingface_lr(trainer))
trainer.args.learning_rate = advice.best
trainer.train()
print(monitor.monitor.to_frame()[["step", "loss", "state", "lr", "max_stable_lr", "margin"]])
