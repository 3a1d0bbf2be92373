import hashlib

import huggingface_hub.constants
import pytest

from osrank.core.errors import OsrankError
from osrank.files import downloads
from osrank.files.downloads import download, hub_file
from tests.datasets.layouts import write
from tests.files.serving import COMMIT, serving, standing_in

CONTENT = b"weights"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture(autouse=True)
def directly(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "_PAUSES", (0, 0, None))


@pytest.fixture
def server(tmp_path):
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


@pytest.mark.parametrize("fault", ["cut", "damage"])
def test_a_download_is_tried_again(tmp_path, fault):
    with standing_in({"/model": CONTENT}) as server:
        server.faults = [fault, fault]
        target = download(f"{server.address}/model", SHA256, tmp_path / "model")
    assert target.read_bytes() == CONTENT


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with standing_in(
        {f"/a/b/resolve/{name}/model": CONTENT for name in ("main", COMMIT)}
    ) as server:
        address = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", server.address)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        yield server


@pytest.mark.parametrize("pinned", [(), (SHA256, COMMIT)])
def test_the_hubs_cache_is_used_without_a_connection_and_mended_if_damaged(hub, pinned):
    path = hub_file("a/b", "model", *pinned)
    hub.asked.clear()
    assert (hub_file("a/b", "model", *pinned), hub.asked) == (path, [])
    path.resolve().write_bytes(b"rot")
    assert hub_file("a/b", "model", *pinned).read_bytes() == CONTENT


def test_a_wrong_or_absent_hub_file_gives_one_line(hub):
    with pytest.raises(OsrankError, match=r"cannot fetch model .* expected SHA-256"):
        hub_file("a/b", "model", "0" * 64)
    with pytest.raises(OsrankError, match=r"cannot fetch other .* a/b \(.*404.*\)$"):
        hub_file("a/b", "other")
