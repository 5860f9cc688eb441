"""The ResNet, its data and its batches."""

import hashlib
import pickle
import tarfile

import numpy as np
import pytest
import torch
import torchvision
from support.mirror import write_made_up_images
from support.specs import image_spec
from torch import nn
from torchvision.datasets import CIFAR10
from torchvision.transforms import functional as transforms

from effsharp.errors import InputError
from effsharp.experiments.data import _cifar_files as cifar_files
from effsharp.experiments.data import cifar10
from effsharp.experiments.loop.sampling import Batches
from effsharp.experiments.loop.training import prepare
from effsharp.experiments.models import resnet18
from effsharp.experiments.specs.data_files import DataFiles
from effsharp.experiments.specs.spec import RunSpec


@pytest.fixture(autouse=True)
def arrays(tmp_path, monkeypatch):
    monkeypatch.setenv("EFFSHARP_DATA", str(tmp_path))
    return write_made_up_images(tmp_path / "cifar10.npz")


def standardised(images):
    return transforms.normalize(
        torch.as_tensor(images).permute(0, 3, 1, 2) / 255, cifar10.MEAN, cifar10.SD
    )


@pytest.mark.parametrize(("width", "count"), [(64, 11_173_962), (8, 176_402)])
def test_parameter_counts(width, count):
    settings = resnet18.Settings(width=width)
    assert sum(p.numel() for p in settings.build(3, 10).parameters()) == count
    assert settings.parameter_count(3, 10) == count


def test_the_network_is_torchvisions_with_the_small_stem():
    reference = torchvision.models.resnet18(num_classes=10)
    reference.conv1, reference.maxpool = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.Identity()
    model = resnet18.Settings().build(3, 10)
    model.load_state_dict(
        dict(zip(model.state_dict(), reference.state_dict().values(), strict=True))
    )
    x = torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(model(x), reference(x))


def test_augmentation_is_a_crop_of_the_black_padded_image_and_a_flip(arrays):
    dataset = cifar10.Settings(samples=40, test_samples=8).load()
    draws = dataset.augmentation.draw(40, torch.Generator().manual_seed(0))
    padded = standardised(np.pad(arrays["x_train"], [(0, 0), (4, 4), (4, 4), (0, 0)]))
    expected = []
    for image, (top, left, flip) in zip(padded, draws.tolist(), strict=True):
        crop = transforms.crop(image, top, left, 32, 32)
        expected.append(transforms.hflip(crop) if flip else crop)
    found = dataset.augmentation.apply(dataset.train[0], draws)
    torch.testing.assert_close(found, torch.stack(expected))
    assert (draws.amin(0).tolist(), draws.amax(0).tolist()) == ([0, 0, 0], [8, 8, 1])


def test_the_validation_split_holds_neither_training_nor_test_images(arrays):
    dataset = cifar10.Settings(samples=30, test_samples=10, validation=True).load()
    torch.testing.assert_close(dataset.train[0], standardised(arrays["x_train"][:30]))
    torch.testing.assert_close(dataset.test[0], standardised(arrays["x_train"][30:]))
    with pytest.raises(InputError, match="fewer images"):
        cifar10.Settings(samples=31, test_samples=10, validation=True).load()


def test_a_run_is_bound_to_the_content_of_its_copy(tmp_path):
    before = cifar10.Settings(samples=5, test_samples=5).pinned()
    write_made_up_images(tmp_path / "cifar10.npz")
    assert cifar10.Settings(samples=5, test_samples=5).pinned() == before
    write_made_up_images(tmp_path / "cifar10.npz", count=41)
    with pytest.raises(InputError, match="this run is defined on npz-"):
        before.load()


@pytest.mark.parametrize("packed", [False, True])
def test_the_official_files_come_first_and_are_checked(tmp_path, monkeypatch, arrays, packed):
    folder = tmp_path / cifar_files.UNPACKED.subfolder
    folder.mkdir()
    for index, name in enumerate(cifar_files.UNPACKED.checksums):
        part = slice(6 * index, 6 * index + 6)
        data = arrays["x_train"][part].transpose(0, 3, 1, 2).reshape(6, -1)
        batch = {"data": data, "labels": arrays["y_train"][part].tolist()}
        (folder / name).write_bytes(pickle.dumps(batch))
    name, files = "UNPACKED", cifar_files.UNPACKED
    if packed:
        with tarfile.open(tmp_path / "cifar-10-python.tar.gz", "w:gz") as archive:
            archive.add(folder, folder.name)
        (folder / "test_batch").unlink()
        name, files = "PACKED", cifar_files.PACKED
    settings = cifar10.Settings(samples=30, test_samples=6)
    with pytest.raises(InputError, match="wrong checksum"):
        settings.load()
    sums = {n: hashlib.md5((files.folder / n).read_bytes()).hexdigest() for n in files.checksums}
    monkeypatch.setattr(cifar_files, name, DataFiles(files.title, files.subfolder, sums))
    listed = [(n, None) for n in cifar_files.UNPACKED.checksums]
    monkeypatch.setattr(CIFAR10, "train_list", listed[:-1])
    monkeypatch.setattr(CIFAR10, "test_list", listed[-1:])
    dataset = settings.load()
    assert dataset.source == "official CIFAR-10"
    torch.testing.assert_close(dataset.train[0], standardised(arrays["x_train"][:30]))
    assert dataset.test[1].tolist() == arrays["y_train"][30:36].tolist()


@pytest.mark.parametrize("sampling", ["epochs", "independent"])
def test_batches_depend_on_the_step_alone(sampling):
    spec = RunSpec.from_dict(image_spec(sampling=sampling))
    dataset = spec.data.load()
    dataset.train[1].copy_(torch.arange(20))
    in_order = list(map(Batches(dataset, spec).at, range(6)))
    assert all(map(torch.equal, Batches(dataset, spec).at(4), in_order[4]))
    labels = [y.tolist() for _, y in in_order]
    assert all(len(set(batch)) == len(batch) for batch in labels)
    assert labels[0] != labels[3]
    if sampling == "epochs":
        assert list(map(len, labels)) == [8, 8, 4] * 2
        assert sorted(labels[3] + labels[4] + labels[5]) == list(range(20))


def test_a_step_reads_nothing_back_from_the_device():
    # A meta tensor has no values, so any wait for one raises.
    sgd = {"name": "gd", "lr": 0.1, "momentum": 0.9, "clip": 1, "schedule": "cosine"}
    spec = RunSpec.from_dict(image_spec(optimizer=sgd))
    learner = spec.optimizer.build(spec.model.build(3, 10).to("meta"), nn.CrossEntropyLoss(), 6)
    batches = Batches(spec.data.load().to(torch.float32, "meta"), spec)
    assert [learner.step(*batches.at(step)).device.type for step in range(4)] == ["meta"] * 4


def test_the_schedule_warms_up_and_then_decays():
    sgd = {"name": "gd", "lr": 0.1, "schedule": "cosine", "warmup": 0.34}
    run = prepare(RunSpec.from_dict(image_spec(optimizer=sgd)))
    rates = []
    for step in range(6):
        run.learner.step(*run.batches.at(step))
        rates.append(run.learner.last_lr)
    assert rates == pytest.approx(
        [0.05, 0.1, 0.1, 0.05 * (1 + 0.5**0.5), 0.05, 0.05 * (1 - 0.5**0.5)]
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_a_cuda_run_without_cuda_fails_before_it_reads_data(tmp_path):
    (tmp_path / "cifar10.npz").unlink()
    with pytest.raises(InputError, match="finds no CUDA device"):
        prepare(RunSpec.from_dict(image_spec(device="cuda")))
