"""Making sure that every pass over the data gives the loss that the first one gave."""

from dataclasses import dataclass, field

from effsharp.curvature.devices import Number, is_at_hand, read
from effsharp.curvature.errors import require_finite_loss
from effsharp.curvature.products.borrowing.isolation import Isolation


@dataclass
class Repeats:
    expected: float
    tolerance: float
    _unread: list[Number] = field(default_factory=list)
    _has_repeated: bool = False

    def note(self, loss: Number, isolation: Isolation) -> None:
        """After the first, a device is asked once for all, as `isolation` is left."""
        self._unread.append(loss)
        if is_at_hand(loss) or not self._has_repeated:
            self._check()
        else:
            isolation.at_end(self._check)

    def _check(self) -> None:
        losses, self._unread, self._has_repeated = read(self._unread), [], True
        for loss in losses:
            require_finite_loss(loss)
            if abs(loss - self.expected) > self.tolerance:
                raise ValueError(
                    f"the loss changed from {self.expected:.8g} to {loss:.8g} between two passes "
                    "over the data: shuffling, augmentation or noise draws from a generator that "
                    "cannot be reset. Pass list(data) to fix the batches."
                )
