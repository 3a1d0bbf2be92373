import logging

import pytest


@pytest.fixture(autouse=True)
def captured_log(monkeypatch):
    """Let caplog see osrank's messages, even after a test has run the command in this process."""
    log = logging.getLogger("osrank")
    monkeypatch.setattr(log, "propagate", True)
    monkeypatch.setattr(log, "handlers", [])
