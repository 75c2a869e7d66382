import pytest

pytest.register_assert_rewrite("tests.release.readings", "tests.release.peers")


@pytest.fixture(autouse=True)
def in_a_users_folder(tmp_path, monkeypatch):
    """Commands read `conf/` and write their output under the working folder."""
    monkeypatch.chdir(tmp_path)
