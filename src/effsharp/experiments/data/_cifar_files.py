"""The two sources of CIFAR-10: the official files, and a copy in one `.npz` file."""

import hashlib
import zipfile
from tempfile import TemporaryDirectory

import numpy as np

from effsharp.errors import InputError
from effsharp.experiments.specs.data_files import DataFiles, data_root

OFFICIAL = "official"
COPY = "cifar10.npz"
_ALSO = f" A {COPY} there also serves, as the manual's page on the workflow explains."
PACKED = DataFiles(
    "CIFAR-10", ".", {"cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a"}, _ALSO
)
UNPACKED = DataFiles(
    "CIFAR-10",
    "cifar-10-batches-py",
    {
        "data_batch_1": "c99cafc152244af753f735de768cd75f",
        "data_batch_2": "d4bba439e000b95fd0a9bffe97cbabec",
        "data_batch_3": "54ebc095f3ab1f0389bbae665268c751",
        "data_batch_4": "634d18415352ddfa80567beed471001a",
        "data_batch_5": "482c414d41f54cd18b22e5b47cb7c3cb",
        "test_batch": "40351d587109b95175f43aff81a1287e",
    },
)
Split = tuple[np.ndarray, np.ndarray]
"""Images as uint8 in NCHW order, and their labels."""


def official_files() -> DataFiles:
    return PACKED if UNPACKED.absent() else UNPACKED


def source_at_hand() -> str:
    """The official files if they are there or nothing is; otherwise the copy."""
    use_copy = official_files().absent() and (data_root() / COPY).is_file()
    return copy_name() if use_copy else OFFICIAL


def copy_name() -> str:
    """A name for the copy's content, from the checksums that its zip directory holds."""
    path = data_root() / COPY
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted((m.filename, m.file_size, m.CRC) for m in archive.infolist())
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {error}. Replace or remove it.") from None
    return f"npz-{hashlib.sha256(repr(members).encode()).hexdigest()[:12]}"


def read_official() -> tuple[Split, Split, str]:
    from torchvision.datasets import CIFAR10, utils

    class Unnamed(CIFAR10):
        def _load_meta(self) -> None:
            """The classes' names are not needed, so neither is their file."""

    folder = official_files().require()
    # Unpacked elsewhere, as the data folder may be shared or read-only.
    with TemporaryDirectory() as scratch:
        if UNPACKED.absent():
            utils.extract_archive(folder / next(iter(PACKED.checksums)), scratch)
        root = scratch if UNPACKED.absent() else data_root()
        splits = Unnamed(root), Unnamed(root, train=False)
    train, test = ((s.data.transpose(0, 3, 1, 2), np.array(s.targets)) for s in splits)
    return train, test, "official CIFAR-10"


def read_copy(name: str) -> tuple[Split, Split, str]:
    path = data_root() / COPY
    if copy_name() != name:
        raise InputError(f"{path} is {copy_name()}, but this run is defined on {name}.")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            splits = [(arrays[f"x_{part}"], arrays[f"y_{part}"]) for part in ("train", "test")]
            origin = str(arrays["source"])
    except (KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    for x, y in splits:
        fits = x.dtype == np.uint8 and x.shape[1:] == (32, 32, 3) and y.shape == x.shape[:1]
        if not fits or not np.isin(y, range(10)).all():
            raise InputError(f"{path} must hold uint8 images, N×32×32×3, and N labels from 0 to 9.")
    train, test = ((x.transpose(0, 3, 1, 2), y) for x, y in splits)
    return train, test, origin
