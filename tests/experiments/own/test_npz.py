from pathlib import Path

import numpy as np
import pytest

from effsharp.errors import InputError
from effsharp.experiments.data.npz import Settings

X = np.arange(6.0).reshape(3, 2)


def load(classes=False, **arrays):
    np.savez_compressed("é.npz", **arrays)
    return Settings(path="é.npz", classes=classes).pinned().load()


def test_labels_are_numbered_over_both_sets():
    data = load(True, X_train=X.astype(">u2"), y_train=["b", "c", "b"], x_test=X[:1], y_test=["a"])
    assert data.train[0].tolist() == X.tolist()
    assert (data.train[1].tolist(), data.test[1].tolist(), data.sizes()) == ([1, 2, 1], [0], (2, 3))


def test_integer_targets_of_a_regression_are_numbers():
    y = load(x=X, y=[5, 7, 9]).train[1]
    assert y.is_floating_point()
    assert y.tolist() == [[5], [7], [9]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X, "labels": X}, "has the arrays x, labels. It needs"),
        ({"x": X, "y": X, "x_test": X}, "It needs"),
        ({"x": X, "y": X[:2]}, "'y': it has 2 rows for 3 inputs"),
        ({"x": np.where(X == 5, np.nan, X), "y": X}, r"x\[2, 1\]: the value is missing"),
        ({"x": X, "y": ["a", "b", "c"]}, "'y': it holds <U1"),
        ({"x": X[:0], "y": X[:0]}, "holds no examples"),
        ({"x": X, "y": X, "x_test": X[:, :1], "y_test": X}, "another shape"),
        ({"x": X, "y": X, "classes": True}, "one label per example"),
    ],
)
def test_an_unusable_archive_is_named(arrays, message):
    with pytest.raises(InputError, match=f"é.npz.*{message}"):
        load(**arrays)


class Witness:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def test_nothing_is_unpickled():
    with pytest.raises(InputError, match="never unpickled"):
        load(x=np.array([Witness()] * 3), y=X)
    assert not Path("unpickled").exists()


def test_the_limit_counts_unpacked_bytes(monkeypatch):
    monkeypatch.setattr(Settings, "max_bytes", 10**6)
    with pytest.raises(InputError, match="unpacks to 2 MB, and the limit is 1 MB"):
        load(x=np.zeros(125_000), y=np.zeros(125_000))
