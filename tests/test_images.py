"""Reading the data sets in each layout, and downloading them from a local server."""

import functools
import gzip
import hashlib
import http.server
import os
import pickle
import shutil
import struct
import sys
import tarfile
import threading

import numpy as np
import pytest
from conftest import cli
from PIL import Image
from torchvision.datasets import CIFAR10, MNIST, ImageFolder

from tfpaper import images, plans
from tfpaper._engine.commands.download import download
from tfpaper.errors import DataError, MissingDataError

PIXELS = np.random.default_rng(0).integers(256, size=(20, 3, 32, 32), dtype=np.uint8)
LABELS = np.arange(20) % 10


def md5(content):
    return hashlib.md5(content).hexdigest()


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def idx(data, monkeypatch):
    """A tiny MNIST test split, gzipped, whose checksums stand in for the real ones."""
    contents = [
        struct.pack(">4I", 2051, 20, 28, 28) + PIXELS[:, 0, :28, :28].tobytes(),
        struct.pack(">2I", 2049, 20) + LABELS.astype(np.uint8).tobytes(),
    ]
    monkeypatch.setitem(images.MNIST_MD5, "mnist", tuple(map(md5, contents)))
    (raw := data / "MNIST/raw").mkdir(parents=True)
    for name, content in zip(images.MNIST_FILES, contents, strict=True):
        (raw / f"{name}.gz").write_bytes(gzip.compress(content))
    return raw


@pytest.fixture
def batches(data, monkeypatch):
    """A tiny CIFAR-10 in the official layout, with its archive beside it."""
    (folder := data / "cifar-10-batches-py").mkdir(parents=True)

    def save(name, value):
        (folder / name).write_bytes(content := pickle.dumps(value))
        return [name, md5(content)]

    split = {"data": PIXELS.reshape(20, -1), "labels": LABELS.tolist()}
    monkeypatch.setattr(CIFAR10, "train_list", [save("data_batch_1", split)])
    monkeypatch.setattr(CIFAR10, "test_list", [save("test_batch", split)])
    monkeypatch.setitem(CIFAR10.meta, "md5", save("batches.meta", {"label_names": []})[1])
    with tarfile.open(archive := data / "cifar-10-python.tar.gz", "w:gz") as packed:
        packed.add(folder, folder.name)
    monkeypatch.setattr(CIFAR10, "tgz_md5", md5(archive.read_bytes()))
    return folder


@pytest.fixture
def folders(data):
    for name, indices in (("frog", (6, 16)), ("airplane", (0, 10))):
        (folder := data / "cifar10/test" / name).mkdir(parents=True)
        for index in indices:
            Image.fromarray(PIXELS[index].transpose(1, 2, 0)).save(folder / f"{index:02}.PNG")
    return data / "cifar10/test"


def read(variant, count=2):
    return images.cifar10(variant, "test", ["frog", "airplane"], count)


@pytest.mark.parametrize("form", ["gzip", "plain", "plain under its old name", "packed twice"])
def test_a_lone_test_split(idx, form):
    expected = images.mnist().fingerprint
    for path in list(idx.iterdir()):
        if form.startswith("plain"):
            path.write_bytes(gzip.decompress(path.read_bytes()))
        if form == "plain":
            path.rename(path.with_suffix(""))
        if form == "packed twice":
            path.write_bytes(gzip.compress(path.read_bytes()))
    before, found = sorted(idx.iterdir()), images.mnist()
    assert (found.pixels == PIXELS[:, 0, :28, :28]).all() and (found.labels == LABELS).all()
    assert found.fingerprint == expected and sorted(idx.iterdir()) == before


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b"", lambda b: b"<html>404"])
def test_a_damaged_idx_file_is_named(idx, damage):
    path = idx / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataError, match=f"{path} is damaged"):
        images.mnist()


@pytest.mark.parametrize("layout", ["unpacked", "lone test split", "archive"])
def test_the_official_cifar(batches, layout):
    if layout == "lone test split":
        (batches / "data_batch_1").unlink()
    if layout == "archive":
        shutil.rmtree(batches)
    found = read("cifar10")
    assert (found.pixels == PIXELS[[6, 16, 0, 10]]).all() and found.labels.tolist() == [6, 6, 0, 0]
    assert batches.exists() == (layout != "archive")


def test_a_damaged_batch_is_named_and_never_unpickled(batches):
    (batches / "test_batch").write_bytes(b"not a pickle")
    with pytest.raises(DataError, match="test_batch is damaged"):
        read("cifar10")


def test_image_folders_with_the_litter_of_file_managers(folders):
    clean = read("cifar10-jpeg")
    for name in ("._00.PNG", ".DS_Store", "Thumbs.db"):
        (folders / "frog" / name).write_bytes(b"litter")
    found = read("cifar10-jpeg")
    assert (found.pixels == PIXELS[[6, 16, 0, 10]]).all() and found.fingerprint == clean.fingerprint
    shutil.copy(folders / "frog/16.PNG", folders / "frog/06.PNG")
    assert read("cifar10-jpeg").fingerprint != clean.fingerprint


def test_faults_in_image_folders(folders):
    with pytest.raises(DataError, match="has 2 images, and 3 were asked for"):
        read("cifar10-jpeg", 3)
    with pytest.raises(MissingDataError, match="does hold the variant cifar10-jpeg"):
        read("cifar10")
    Image.new("RGB", (64, 32)).save(path := folders / "frog/06.PNG")
    with pytest.raises(DataError, match=r"06\.PNG is 64x32"):
        read("cifar10-jpeg")
    path.write_bytes((folders / "frog/16.PNG").read_bytes()[:200])
    with pytest.raises(DataError, match=r"06\.PNG is damaged"):
        read("cifar10-jpeg")


def test_a_rerun_takes_the_variant_at_hand_and_a_build_the_published_one(batches):
    plan = plans.make_plan("sparse/cifar", {}, {})
    assert next(plan.runs()).spec.dataset == "cifar10"
    built = plans.make_plan("sparse/cifar", {}, {}, published=True)
    assert next(built.runs()).spec.dataset == "cifar10-jpeg"


def test_missing_data_stop_a_command_before_any_training(tmp_path):
    result = cli("train", "pca/eigenvalues", "sparse/cifar", "--profile", "quick")
    assert result.exit_code == 1 and "tfpaper data" in result.output
    assert not list(tmp_path.glob("cache/*/*/record.json"))


def test_the_real_files_read_as_torchvision_reads_them(real_data, tmp_path):
    (raw := tmp_path / "MNIST/raw").mkdir(parents=True)
    for name in images.MNIST_FILES:
        content = gzip.decompress((real_data / f"MNIST/raw/{name}.gz").read_bytes())
        for split in ("t10k", "train"):
            (raw / name.replace("t10k", split)).write_bytes(content)
    theirs, ours = MNIST(tmp_path, train=False), images.mnist()
    assert (ours.pixels == theirs.data.numpy()).all() and (
        ours.labels == theirs.targets.numpy()
    ).all()
    assert np.bincount(images.mnist("fashion-mnist").labels).tolist() == [1000] * 10
    if (real_data / "cifar10").is_dir():
        airplane = np.asarray(ImageFolder(real_data / "cifar10/test")[0][0]).transpose(2, 0, 1)
        assert (read("cifar10-jpeg", 1).pixels[1] == airplane).all()


@pytest.fixture
def mirror(data, idx, batches, tmp_path):
    """The tiny data sets, moved from the data folder to a server on loopback."""
    handler = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=data.rename(tmp_path / "served")
    )
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_downloads_arrive_once(mirror):
    assert cli("data", "mnist", "cifar10", "--mirror", mirror).output.count("fetching") == 3
    assert len(images.mnist().pixels) == 20 and len(read("cifar10").pixels) == 4
    again = cli("data", "mnist", "cifar10", "--mirror", mirror)
    assert again.exit_code == 0 and "fetching" not in again.output


@pytest.mark.parametrize(
    ("name", "message"), [("mnist", "damaged"), ("cifar10", "damaged"), ("fashion-mnist", "404")]
)
def test_a_bad_download_leaves_nothing_behind(mirror, name, message, data, tmp_path):
    for path in (tmp_path / "served").rglob("*.gz"):
        path.write_bytes(path.read_bytes()[:-20])
    result = cli("data", name, "--mirror", mirror)
    assert result.exit_code == 1 and message in result.output
    assert not list(data.iterdir())


def test_a_download_that_is_cut_short_tries_the_next_mirror(mirror, tmp_path, monkeypatch):
    shutil.copytree(tmp_path / "served/MNIST/raw", cut := tmp_path / "served/cut")
    for path in cut.iterdir():
        path.write_bytes(path.read_bytes()[:-20])
    monkeypatch.setattr(MNIST, "mirrors", [f"{mirror}/cut/", f"{mirror}/MNIST/raw/"])
    assert cli("data", "mnist").output.count("fetching") == 4
    assert len(images.mnist().pixels) == 20


def test_a_folder_can_be_the_mirror(mirror, tmp_path):
    assert cli("data", "mnist", "--mirror", (tmp_path / "served").as_uri()).exit_code == 0
    assert len(images.mnist().pixels) == 20


def test_downloads_follow_the_umask_and_a_terminal_gets_a_bar(mirror, data, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    usual = os.umask(0o002)
    try:
        download(["mnist", "cifar10"], mirror)
    finally:
        os.umask(usual)
    assert {path.stat().st_mode & 0o777 for path in data.rglob("*")} == {0o664, 0o775}
    assert capsys.readouterr().err.count("100%") >= 3
