import socket
from contextlib import suppress
from ipaddress import ip_address

import psutil
import pytest

from tests.cluster.jobs import Job, alive
from tests.running import started, wait_for

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("module", ["launch", "tests.cluster.plain_start"])
def test_a_local_run_keeps_to_loopback_asks_no_web_address_and_leaves_no_process(module, tmp_path):
    job = Job("Plain", tmp_path)
    job.set("hold")
    (home := tmp_path / "home").mkdir()  # with no file in it that would quieten Ray
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        env = dict.fromkeys(names, address) | {"HOME": str(home), "no_proxy": "", "NO_PROXY": ""}
        words = [*job.words, "wandb.mode=offline"]
        with started(*words, cwd=tmp_path, env=env, module=module) as process:
            wait_for(lambda: list(job.run_dir.glob("wandb/*/*.wandb")), process)
            job.go_on(process)
            everyone = psutil.Process(process.pid).children(recursive=True)
            ends = []
            for member in [psutil.Process(process.pid), *everyone]:
                with suppress(psutil.NoSuchProcess):
                    ends += [
                        end for c in member.net_connections() for end in (c.laddr, c.raddr) if end
                    ]
            job.set("hold", False)
            assert process.wait() == 0
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert len(ends) > 10
    assert all(ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)
    wait_for(lambda: not any(alive(member.pid) for member in everyone), seconds=10)
