import pytest
import torch
from support.mirror import checksums, made_up_digits, serve

from effsharp.errors import InputError
from effsharp.experiments.data import mnist
from effsharp.experiments.specs.config import Downloads
from effsharp.experiments.specs.data_files import DataFiles
from effsharp.pipeline.planning.download import DownloadError, download

CONTENT = made_up_digits()
FILES = DataFiles("MNIST", "MNIST/raw", checksums(CONTENT))


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EFFSHARP_DATA", str(tmp_path / "my données"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(mnist, "FILES", FILES)


def fetch(faults=(), attempts=3):
    with serve(CONTENT, faults) as (url, requests):
        download(FILES, [url], Downloads(attempts=attempts))
    return requests


@pytest.mark.parametrize("fault", ["error", "cut", "garbled"])
def test_a_failed_download_is_retried(fault):
    assert len(fetch([fault])) == len(CONTENT) + 1
    assert {path.name: path.read_bytes() for path in FILES.folder.iterdir()} == CONTENT


def test_the_next_mirror_is_tried():
    with serve({}) as (empty, _), serve(CONTENT) as (full, _):
        download(FILES, [empty, full], Downloads(attempts=1))
    assert FILES.fault() is None


def test_a_file_with_the_wrong_checksum_is_never_stored():
    with pytest.raises(DownloadError, match="wrong checksum"):
        fetch(["garbled"] * 2, attempts=2)
    assert FILES.absent() == list(CONTENT)


def test_only_absent_files_are_fetched():
    fetch()
    (FILES.folder / "t10k-labels-idx1-ubyte.gz").unlink()
    assert fetch() == ["/t10k-labels-idx1-ubyte.gz"]


def test_absent_and_damaged_files_come_with_advice():
    with pytest.raises(InputError, match=r"not in the data folder.*EFFSHARP_DATA"):
        mnist.Settings(samples=5).load()
    fetch()
    (FILES.folder / "t10k-labels-idx1-ubyte.gz").write_bytes(b"cut")
    with pytest.raises(InputError, match="wrong checksum in t10k-labels"):
        mnist.Settings(samples=5).load()


def test_images_stay_with_their_labels():
    fetch()
    dataset = mnist.Settings(samples=20).load()
    for (x, y), count in ((dataset.train, 20), (dataset.test, 60)):
        assert x.shape == (count, 784)
        assert x.max() == 1
        assert torch.equal(x.view(-1, 28, 28).sum(2).argmax(1), y)
