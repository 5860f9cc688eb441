"""K-FAC with a Monte Carlo Fisher, on ASDL's factors."""

from contextlib import nullcontext
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from effsharp.curvature.devices import widened
from effsharp.curvature.errors import (
    NonFiniteError,
    require_choice,
    require_count,
    require_finite_loss,
    require_non_negative,
    require_positive,
)
from effsharp.curvature.preconditioners.kronecker import (
    FactorSums,
    KroneckerPreconditioner,
    kronecker_layers,
)
from effsharp.curvature.preconditioners.padding import Padding
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.borrowing.kernels import without_autocast
from effsharp.curvature.products.borrowing.precision import full_float32
from effsharp.curvature.products.counting import count_examples
from effsharp.curvature.products.layers import LayerCall, recording
from effsharp.curvature.products.losses import Loss, LossFunction
from effsharp.curvature.vectors import Layout, trainable
from effsharp.optim.clipping import clip_factor

Likelihood = Literal["categorical", "gaussian"]
_LIKELIHOODS: dict[Any, Likelihood] = {
    functional.cross_entropy: "categorical",
    functional.nll_loss: "categorical",
    functional.mse_loss: "gaussian",
}


class KFAC(Optimizer):
    """Precondition the gradient, clip it, add weight decay, apply momentum, and step.

    At steps 0, `period`, 2 · `period`, … the factors are rebuilt from the current batch, with one
    label per example drawn from the model: a softmax sample, or the output plus unit Gaussian
    noise. They are means over the batch, without its padding. The gradient is always that of
    `loss_fn`. Autocast and TF32 serve the model's own pass, and never the factors or their solves.

    Args:
        clip: The largest norm that the preconditioned gradient may have.
        likelihood: Needed unless the loss is the built-in cross-entropy or squared error.
            "categorical" then reads the classes along the output's last dimension.
        seed: Step t draws its labels from a private generator seeded with `seed + t`. By default
            it is drawn from the global generator, once.
        bounded: Keep P⁻¹ ≤ 1/γ. Without it the steps are ASDL's, whose P⁻¹ on a bias grows far
            beyond that when a softmax saturates.
    """

    clip_factor: Tensor | float = 1.0
    """What clipping multiplied the latest direction by."""

    def __init__(
        self,
        model: nn.Module,
        loss_fn: LossFunction,
        lr: float,
        damping: float,
        period: int = 1,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        clip: float | None = None,
        *,
        likelihood: Likelihood | None = None,
        seed: int | None = None,
        bounded: bool = True,
    ) -> None:
        require_positive(lr=lr, damping=damping, clip=1 if clip is None else clip)
        require_non_negative(momentum=momentum, weight_decay=weight_decay)
        require_count(period=period)
        self._model, self._loss = model, Loss(loss_fn)
        self._likelihood = likelihood or _LIKELIHOODS.get(self._loss.builtin)
        require_choice("for this loss, likelihood", self._likelihood, ("categorical", "gaussian"))
        self._layers = kronecker_layers(model)
        defaults = {
            "lr": lr,
            "damping": damping,
            "period": period,
            "momentum": momentum,
            "weight_decay": weight_decay,
            "clip": clip,
            "bounded": bounded,
            "seed": int(torch.randint(2**31, (), device="cpu")) if seed is None else seed,
            "step": 0,
        }
        super().__init__(trainable(model), defaults)

    def __getstate__(self) -> dict[str, Any]:
        own = ("_model", "_loss", "_likelihood", "_layers")
        return super().__getstate__() | {name: getattr(self, name) for name in own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # a state may be older than this setting
            group.setdefault("bounded", self.defaults.get("bounded", True))

    def step(self, x: Any, y: Any) -> Tensor:  # type: ignore[override]
        """Take one step on a batch, and return its loss before the update.

        On a GPU, only the steps that rebuild the factors wait for the device to check the loss.
        """
        (group,) = self.param_groups
        layout = Layout(group["params"])
        batch = Batch.of((x, y))
        if batch.is_empty:
            raise ValueError("the batch is empty")
        rebuild = group["step"] % group["period"] == 0
        check = rebuild or layout.device.type == "cpu"
        with torch.enable_grad():
            with recording(self._model) if rebuild else nullcontext() as calls:
                output = batch.forward(self._model)
            loss = self._loss(output, y)
            if check:
                require_finite_loss(loss.item())
            if calls is not None:
                logits = getattr(output, "logits", output)
                size = count_examples(batch, logits, batch.is_unpacked_by(self._model))
                with full_float32(), without_autocast(layout.device):
                    padding = Padding(self._loss, loss, y, [logits], size or len(logits))
                    self._rebuild(calls, logits, padding)
            gradients = torch.autograd.grad(loss, layout.parameters, allow_unused=True)
        with full_float32(), without_autocast(layout.device):
            direction = self._solver(layout).solve(layout.flatten(gradients))
        if group["clip"] is not None:
            self.clip_factor = clip_factor(direction, group["clip"])
            direction = direction * self.clip_factor
        if check and not direction.isfinite().all():
            raise NonFiniteError("the preconditioned gradient is not finite: training has diverged")
        self._update(layout, direction)
        return loss.detach()

    def preconditioner(self) -> KroneckerPreconditioner:
        """The P of the latest step. Clipping is not part of it."""
        (group,) = self.param_groups
        if group["step"] == 0:
            raise ValueError("KFAC has no preconditioner before its first step")
        return self._solver(Layout(group["params"]))

    def _solver(self, layout: Layout) -> KroneckerPreconditioner:
        inverses = {p: state["inverses"] for p, state in self.state.items() if "inverses" in state}
        return KroneckerPreconditioner(self._layers, inverses, layout)

    def _rebuild(self, calls: list[LayerCall], output: Tensor, padding: Padding) -> None:
        (group,) = self.param_groups
        sums = FactorSums(self._layers)
        sums.add_inputs(padding.removed_from(calls), 1 / padding.examples)
        slope = self._sampled_slope(widened(output.detach(), torch.float32))
        if (counted := padding.counted[0]) is not None:
            slope = slope.masked_fill(~counted, 0)
        sums.add_gradients(calls, [output], [slope.to(output.dtype)], 1 / padding.examples)
        for weight, inverses in sums.inverses(group["damping"], group["bounded"]).items():
            self.state[weight]["inverses"] = inverses

    def _sampled_slope(self, output: Tensor) -> Tensor:
        """The gradient in the output of the negative log-likelihood of labels drawn from it."""
        (group,) = self.param_groups
        generator = torch.Generator(output.device).manual_seed(group["seed"] + group["step"])
        if self._likelihood == "gaussian":
            return -torch.empty_like(output).normal_(generator=generator)
        classes = 1 if self._loss.builtin else -1
        probabilities = output.movedim(classes, -1).softmax(-1)
        flat = probabilities.reshape(-1, probabilities.shape[-1])
        labels = torch.multinomial(flat, 1, replacement=True, generator=generator)
        slope = flat.scatter_add(1, labels, -torch.ones_like(labels, dtype=flat.dtype))
        return slope.view(probabilities.shape).movedim(-1, classes)

    @torch.no_grad()
    def _update(self, layout: Layout, direction: Tensor) -> None:
        (group,) = self.param_groups
        if group["weight_decay"]:
            direction.add_(layout.flatten(layout.parameters), alpha=group["weight_decay"])
        if group["momentum"]:
            # One flat buffer, filed under the first parameter so that `state_dict` carries it.
            state = self.state[layout.parameters[0]]
            if "momentum_buffer" in state:
                direction.add_(state["momentum_buffer"], alpha=group["momentum"])
            state["momentum_buffer"] = direction
        torch._foreach_sub_(layout.parameters, layout.split(direction), alpha=group["lr"])
        torch.clear_autocast_cache()  # it holds casts of the old weights
        group["step"] += 1
