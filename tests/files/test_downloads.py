import hashlib

import huggingface_hub.constants
import pytest

from osrank.core.errors import OsrankError
from osrank.files import downloads
from osrank.files.downloads import download, hub_file
from tests.datasets.layouts import write
from tests.files.serving import serving

CONTENT = b"weights"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(write(tmp_path / "served" / "model", CONTENT).parent) as served:
        yield served


def test_a_file_is_fetched_again_only_if_it_is_wrong(server, tmp_path):
    address, asked = server
    target = write(tmp_path / "cache" / "model", "half of it")
    for _ in range(2):
        assert download(f"{address}/model", SHA256, target).read_bytes() == CONTENT
    assert asked == ["/model"]


def test_a_file_address_is_copied(tmp_path):
    address = write(tmp_path / "mirror" / "model", CONTENT).as_uri()
    assert download(address, SHA256, tmp_path / "cache" / "model").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("name", "sha256", "limit", "message"),
    [("model", "0" * 64, 99, "SHA-256"), ("gone", SHA256, 99, "404"), ("model", SHA256, 3, "over")],
)
def test_a_failed_download_leaves_nothing(
    server, tmp_path, monkeypatch, name, sha256, limit, message
):
    monkeypatch.setattr(downloads, "MAX_DOWNLOAD_BYTES", limit)
    with pytest.raises(OsrankError, match=message):
        download(f"{server[0]}/{name}", sha256, tmp_path / "cache" / "model")
    assert not list((tmp_path / "cache").iterdir())


def test_the_hubs_cache_is_used_without_a_connection(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError("no route\nand more")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    write(tmp_path / "models--a--b" / "refs" / "main", "abc")
    cached = write(tmp_path / "models--a--b" / "snapshots" / "abc" / "model", CONTENT)
    assert hub_file("a/b", "model", SHA256) == cached
    cached.symlink_to(cached.rename(tmp_path / "blob"))
    with pytest.raises(OsrankError, match=r"blob does not have the expected SHA-256"):
        hub_file("a/b", "model", "0" * 64)
    with pytest.raises(OsrankError, match=r"cannot fetch other .* a/b \(no route\)"):
        hub_file("a/b", "other")
