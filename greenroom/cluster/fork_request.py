"""What the raylet runs in place of a worker: it asks the fork server for one.

It is run as a script, with no site-packages: `fork_request.py SOCKET WORKER.py ARGUMENT ...`.
"""

import json
import os
import socket
import sys


def main(address: str, *words: str) -> None:
    command = [word for word in words if word != "--language=PYTHON"]  # meant for Ray's wrapper
    # A worker ends when the raylet does, which it would otherwise take to be its parent.
    environment = os.environ | {"RAY_RAYLET_PID": str(os.getppid())}
    try:
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(address)
            server.sendall(json.dumps([command, environment]).encode() + b"\n")
            if server.recv(1):
                return
    except OSError:
        pass
    os.execv(sys.executable, [sys.executable, *command])  # the server has gone: start as usual


if __name__ == "__main__":
    main(*sys.argv[1:])
