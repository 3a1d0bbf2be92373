import io
import tarfile

import pytest

from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest
from osrank.datasets import Lfw, lfw, read_dataset
from tests.datasets.layouts import photo
from tests.files.serving import serving

KEY = "Ann_Lee/Ann_Lee_0001.jpg"


@pytest.fixture
def published(tmp_path, empty_cache, monkeypatch):
    """Serves an archive of one photo and any further members; gives its settings."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(tmp_path) as (address, asked):

        def publish(*members):
            with tarfile.open(tmp_path / "lfw.tgz", "w:gz") as tar:
                first = tarfile.TarInfo(f"lfw/{KEY}")
                first.size = len(photo(1))
                tar.addfile(first, io.BytesIO(photo(1)))
                for member in members:
                    tar.addfile(member)
            return Lfw(url=f"{address}/lfw.tgz", sha256=file_digest(tmp_path / "lfw.tgz")), asked

        yield publish


def test_the_archive_is_fetched_once_into_a_private_folder(published, empty_cache):
    settings, asked = published()
    for _ in range(2):
        (sample,) = read_dataset(settings).samples
        assert (sample.key, sample.subject, sample.image.read()) == (KEY, "Ann_Lee", photo(1))
    assert asked == ["/lfw.tgz"]
    assert (empty_cache / "datasets").stat().st_mode & 0o077 == 0


def test_a_wrong_hash_leaves_nothing_behind(published, empty_cache):
    settings = Lfw(url=published()[0].url, sha256="0" * 64)
    with pytest.raises(OsrankError, match=r"SHA-256.*dataset\.root=DIR"):
        read_dataset(settings)
    assert {file.suffix for file in (empty_cache / "datasets").iterdir()} <= {".lock"}


@pytest.mark.parametrize(("name", "kind"), [("../out", tarfile.REGTYPE), ("in", tarfile.SYMTYPE)])
def test_only_plain_files_inside_the_folder_are_unpacked(published, empty_cache, name, kind):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "lfw"
    with pytest.raises(OsrankError, match="cannot unpack"):
        read_dataset(published(member)[0])
    assert {file.suffix for file in (empty_cache / "datasets").iterdir()} <= {".lock", ".tgz"}


def test_an_archive_past_the_limit_is_refused(published, monkeypatch):
    monkeypatch.setattr(lfw, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(OsrankError, match="holds over"):
        read_dataset(published()[0])
