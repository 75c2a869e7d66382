"""The process that draws a virtual arm's cameras."""

import multiprocessing
import os
import signal
import time
from pathlib import Path

import mujoco
import numpy as np

from robots.rendering import Camera
from robots.virtual_arm.shared import FRAME, Film, board

FPS = 10
_LATE = 0.04  # seconds from a frame's moment until it can be read, if drawing takes no longer
_SPARE = 0.2  # the share of a core that the cameras may take with shadows


def film(model: mujoco.MjModel, names: list[str], folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the arm ends it
    os.nice(5)
    os.environ.setdefault("LP_NUM_THREADS", "0")  # or Mesa takes the control loop's core too
    shared, films = board(folder), {model.camera(name).id: Film(folder, name) for name in names}
    arm = multiprocessing.parent_process()
    camera = _camera(model, shared["poses"], len(names))
    while arm and arm.is_alive():
        began, poses = time.monotonic(), shared["poses"].copy()
        frames = [_draw(camera, index, poses) for index in films]
        time.sleep(max(began + _LATE - time.monotonic(), 0))
        for own, frame in zip(films.values(), frames, strict=True):
            own.add(frame, began)
        time.sleep(max(began + 1 / FPS - time.monotonic(), 0))


def _camera(model: mujoco.MjModel, poses: np.ndarray, count: int) -> Camera:
    """With shadows, if this machine draws them fast enough."""
    camera, seconds = Camera(model, FRAME[1], FRAME[0], shadows=True, endless=False), []
    for _ in range(4):
        began = time.process_time()
        _draw(camera, 0, poses)
        seconds.append(time.process_time() - began)
    if min(seconds) * count * FPS <= _SPARE:
        return camera
    camera.close()
    print("The cameras draw no shadows, to stay on time.", flush=True)
    return Camera(model, FRAME[1], FRAME[0], endless=False)


def _draw(camera: Camera, index: int, poses: np.ndarray) -> np.ndarray:
    model, camera.view.fixedcamid = camera.model, index
    return camera.draw(poses[: model.nq], poses[model.nq :][: 3 * model.nmocap].reshape(-1, 3))
