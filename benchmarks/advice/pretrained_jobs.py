"""Jobs that fine-tune a pretrained model, which is downloaded from huggingface.co."""

import functools
import math
from typing import Any

import peft
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.advice import data
from benchmarks.advice.job import Job, job, own_loss

MINILM, DISTILGPT2 = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@functools.cache
def _tokens(name: str, text: str) -> Tensor:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return torch.tensor(tokenizer(text[:60_000], add_special_tokens=False)["input_ids"])


def _snippets(module: str) -> Tensor:
    """Of a module's source, each after BERT's [CLS]."""
    return functional.pad(data.windows(_tokens(MINILM, data.source(module)), 11), (1, 0), value=101)


def _minilm(labels: int) -> nn.Module:
    return transformers.AutoModelForSequenceClassification.from_pretrained(
        MINILM, num_labels=labels
    )


def _entropy(output: Any, labels: Tensor) -> Tensor:
    return functional.cross_entropy(output.logits, labels)


class _LanguageModel(nn.Module):
    """Gives its own loss."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, tokens: Tensor) -> Tensor:
        return self.inner(tokens, labels=tokens, use_cache=False).loss


class _Preferences(nn.Module):
    """Gives Bradley and Terry's loss of pairs, whose first is the chosen one."""

    def __init__(self, scorer: nn.Module) -> None:
        super().__init__()
        self.scorer = scorer

    def forward(self, pairs: Tensor) -> Tensor:
        chosen, rejected = self.scorer(pairs.flatten(0, 1)).logits.view(-1, 2).T
        return -functional.logsigmoid(chosen - rejected).mean()


def _language_job(model: nn.Module, text: str, steps: int) -> Job:
    rows = data.windows(_tokens(DISTILGPT2, text), 16)
    # The pretrained model's own loss is far below that of any constant.
    options: Any = {"batch_size": 4, "steps": steps, "held_out": 48, "constant": math.inf}
    return job(_LanguageModel(model), own_loss, (rows, rows), **options)


def minilm() -> Job:
    """Which of four modules a snippet is from, with all weights trained."""
    pairs = data.labelled([*map(_snippets, ["argparse", "_pydecimal", "tarfile", "pickle"])])
    options: Any = {"batch_size": 16, "steps": 60, "held_out": 300, "constant": math.log(4)}
    return job(_minilm(4), _entropy, pairs, clip=1, **options)


def distilgpt2_lora() -> Job:
    model = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2)
    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules=["c_attn"], fan_in_fan_out=True)
    return _language_job(peft.get_peft_model(model, config), data.manual(), 40)


def distilgpt2_top() -> Job:
    """Its last two blocks."""
    model = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2).requires_grad_(False)
    model.transformer.h[-2:].requires_grad_()
    return _language_job(model, data.source("argparse"), 40)


def minilm_preferences() -> Job:
    """A reward model under LoRA, which is to prefer one module's snippets to another's."""
    chosen, rejected = _snippets("inspect"), _snippets("difflib")
    pairs = torch.stack([chosen[:900], rejected[:900]], dim=1)
    config = peft.LoraConfig(task_type="SEQ_CLS", r=8, lora_alpha=16)
    model = _Preferences(peft.get_peft_model(_minilm(1), config))
    options: Any = {"batch_size": 8, "steps": 60, "held_out": 200, "constant": math.log(2)}
    return job(model, own_loss, (pairs, pairs), **options)


def resnet18() -> Job:
    """From ImageNet to CIFAR-10, with all weights trained."""
    model = torchvision.models.resnet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    model.fc = nn.Linear(512, 10)
    options: Any = {"batch_size": 32, "steps": 60, "held_out": 500, "constant": math.log(10)}
    return job(model, nn.CrossEntropyLoss(), data.cifar(32), **options)


def minilm_regression() -> Job:
    """The share of a snippet's tokens that are punctuation, by its last three layers."""
    rows = _snippets("typing")
    y = 4 * ((rows > 998) & (rows < 1037)).float().mean(1, keepdim=True)
    model = _minilm(1)
    for part in (model.bert.embeddings, model.bert.encoder.layer[:3]):
        part.requires_grad_(False)

    def loss_fn(output: Any, target: Tensor) -> Tensor:
        return functional.mse_loss(output.logits, target)

    options: Any = {"batch_size": 8, "steps": 60, "held_out": 200}
    return job(model, loss_fn, (rows, y), constant=y[-200:].var().item(), **options)


def distilgpt2_lora_mlp() -> Job:
    """With adapters in the feed-forward layers of its last three blocks."""
    model = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2)
    targets = r".*\.[345]\.mlp\.c_(fc|proj)"
    config = peft.LoraConfig(r=4, lora_alpha=32, target_modules=targets, fan_in_fan_out=True)
    return _language_job(peft.get_peft_model(model, config), data.source("tarfile"), 30)


def resnet18_digits() -> Job:
    """From ImageNet to MNIST, with its first two stages trained, and a head on them."""
    parts = list(resnet18().model.children())[:6]
    model = nn.Sequential(*parts, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(512, 10))
    images, labels = data.mnist()
    options: Any = {"batch_size": 16, "steps": 80, "held_out": 500, "constant": math.log(10)}
    return job(model, nn.CrossEntropyLoss(), (images.expand(-1, 3, -1, -1), labels), **options)


def minilm_biases() -> Job:
    """Prose or code, of three kinds, with only the biases and the head trained."""
    prose = functional.pad(data.windows(_tokens(MINILM, data.manual()), 11), (1, 0), value=101)
    pairs, model = data.labelled([prose, _snippets("zipfile"), _snippets("doctest")]), _minilm(3)
    for name, weights in model.bert.named_parameters():
        weights.requires_grad_(name.endswith("bias"))
    options: Any = {"batch_size": 8, "steps": 100, "held_out": 300, "constant": math.log(3)}
    return job(model, _entropy, pairs, **options)


def resnet18_turns() -> Job:
    """By how many right angles a picture is turned, with the first three stages trained."""
    parts = list(resnet18().model.children())[:7]
    model = nn.Sequential(*parts, nn.Flatten(), nn.Linear(1024, 4))
    pictures = data.cifar(32)[0].chunk(4)
    pairs = data.labelled([part.rot90(turns, (2, 3)) for turns, part in enumerate(pictures)])
    options: Any = {"batch_size": 16, "steps": 100, "held_out": 500, "constant": math.log(4)}
    return job(model, nn.CrossEntropyLoss(), pairs, **options)


def minilm_tagger() -> Job:
    """For each token of prose, the length of the one that follows it, in four classes."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    rows = data.windows(_tokens(MINILM, data.manual()), 12)
    lengths = torch.tensor([*map(len, tokenizer.convert_ids_to_tokens(rows.flatten()))])
    y = torch.bucketize(lengths, torch.tensor([1, 3, 6])).view_as(rows)[:, 1:]
    model = transformers.AutoModelForTokenClassification.from_pretrained(MINILM, num_labels=4)
    model.bert.embeddings.requires_grad_(False)

    def loss_fn(output: Any, labels: Tensor) -> Tensor:
        return functional.cross_entropy(output.logits.mT, labels)

    shares = y.flatten().bincount() / y.numel()
    options: Any = {"batch_size": 8, "steps": 80, "held_out": 200, "clip": 1}
    constant = torch.special.entr(shares).sum().item()
    return job(model, loss_fn, (rows[:, :-1], y), constant=constant, **options)


def minilm_order() -> Job:
    """Whether the tokens of a snippet are reversed, by its last two layers."""
    rows, model = _snippets("ipaddress"), _minilm(2)
    mirrored = torch.cat([rows[:, :1], rows[:, 1:].flip(1)], dim=1)
    for part in (model.bert.embeddings, model.bert.encoder.layer[:4]):
        part.requires_grad_(False)
    options: Any = {"batch_size": 8, "steps": 80, "held_out": 200, "constant": math.log(2)}
    return job(model, _entropy, data.labelled([rows[::2], mirrored[1::2]]), clip=1, **options)
