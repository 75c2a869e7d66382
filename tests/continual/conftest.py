import logging

import pytest

from tests.continual.posts import cloned


@pytest.fixture
def said(caplog, monkeypatch):
    """What the runs print."""
    from greenroom.cli import show_log

    show_log()
    logger = logging.getLogger("greenroom")
    monkeypatch.setattr(logger, "propagate", False)
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "level", logging.INFO)
    return caplog


@pytest.fixture(scope="session")
def first(tmp_path_factory):
    """A clone of the task `left`, whose ledger lies beside it."""
    folder = tmp_path_factory.mktemp("continual")
    cloned(folder / "first", "left")
    return folder / "first"
