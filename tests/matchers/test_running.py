"""The contract that every matcher keeps."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from osrank.matchers import Matcher
from tests.goldens import GOLDENS, assert_close

SLOW = ["facenet_vggface2", "transface_s", "osfi_vgg19", "caface"]


@pytest.fixture(
    params=[
        "mobile",
        "real_onnx",
        "cvlface_adaface_ir18",
        *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW),
    ]
)
def settings(request):
    if request.param not in GOLDENS:
        return request.getfixturevalue(request.param)
    request.getfixturevalue("eager")
    return request.getfixturevalue("golden_settings")(request.param)


@pytest.fixture
def torch_threads():
    """Sets PyTorch's thread count for this test only."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_rows_do_not_depend_on_batch_threads_or_callers(
    settings, crops, monkeypatch, torch_threads
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch_threads(1)
    want = settings.load("cpu").embed(crops)
    assert len(np.unique(want, axis=0)) == len(crops)

    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    torch_threads(3)
    matcher = settings.load("cpu")
    batches = [[4], [2, 0], [3, 1, 1, 4]]
    with ThreadPoolExecutor(3) as callers:  # they also race to build the network
        results = list(callers.map(lambda rows: matcher.embed(crops[rows]), batches))
    for rows, got in zip(batches, results, strict=True):
        assert got.tobytes() == want[rows].tobytes()


def test_other_threads_keep_their_cores(mobile, crops, monkeypatch, torch_threads, empty_cache):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    torch_threads(4)
    mobile.load("cpu").embed(crops)
    with ThreadPoolExecutor(1) as newcomer:
        assert newcomer.submit(torch.get_num_threads).result() == 4
    assert torch.get_num_threads() == 4


def test_mirror(mobile, crops):
    plain = mobile.load("cpu")
    want = (plain.embed(crops) + plain.embed(crops[:, :, ::-1])) / 2
    assert_close(mobile.model_copy(update={"mirror": True}).load("cpu").embed(crops), want)


def test_any_number_and_size_of_crops(mobile, crops):
    matcher = mobile.load("cpu")
    assert matcher.embed(crops[:0]).shape == (0, 128)
    assert matcher.embed(crops[:1, :30, :30]).shape == (1, 128)
    assert np.array_equal(matcher.embed(crops.repeat(2, 1).repeat(2, 2)), matcher.embed(crops))
    with pytest.raises(ValueError, match="uint8"):
        matcher.embed(crops / 255)


def test_a_matcher_may_reuse_its_output_buffer(crops):
    buffer = np.empty((1, 16), np.float32)

    class Vendor(Matcher):
        def embed(self, crops):
            buffer[:] = crops[:, 0, :16, 0]
            return buffer

    assert np.array_equal(Vendor().load("cpu").embed(crops), crops[:, 0, :16, 0])


def test_half_precision_changes_nothing_on_the_cpu(mobile, crops, caplog):
    half = mobile.model_copy(update={"half": True}).load("cpu")
    assert np.array_equal(half.embed(crops), mobile.load("cpu").embed(crops))
    assert "no effect on the CPU" in caplog.text
