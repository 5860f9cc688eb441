"""The measured side of `workflow/claims/cifar.yaml`. The workflow has no CIFAR-10 runs."""
