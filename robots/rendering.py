"""Pictures of a MuJoCo model, with or without a screen."""

import atexit
import copy
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import mujoco
import numpy as np

from robots.errors import InputError
from robots.opengl import prepare_for_opengl

_SHADOW_TEXELS = 1024
_FACETS = (14, 6)  # of a sphere, around it and from pole to pole


class Camera:
    """Draws a model through its first camera. OpenGL is loaded when the first one is made."""

    def __init__(
        self,
        model: mujoco.MjModel,
        width: int = 640,
        height: int = 480,
        shadows: bool = False,
        endless: bool = True,
    ) -> None:
        self.model = model = copy.copy(model)
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        # Without a GPU every sample and every triangle is paid for by the cores that train.
        quality = model.vis.quality
        quality.shadowsize, quality.offsamples = _SHADOW_TEXELS * shadows, 0
        quality.numslices, quality.numstacks, quality.numquads = *_FACETS, 1
        if endless:
            _make_floors_endless(model)
        self._suns = model.light_type == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        self._suns &= model.light_bodyid + model.light_mode + model.light_pos.any(axis=1) == 0
        self.data = mujoco.MjData(model)
        self.view = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(model, self.view)
        if model.ncam:
            self.view.type, self.view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        self.options = mujoco.MjvOption()
        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite + 100)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = shadows
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._frame = mujoco.MjrRect(0, 0, width, height)
        with _gl_context().as_current():
            self._buffers = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        atexit.register(self.close)  # runs before MuJoCo's own handler shuts the display

    def draw(
        self,
        qpos: np.ndarray,
        markers: np.ndarray | None = None,
        decorate: Callable[[mujoco.MjvScene], None] | None = None,
    ) -> np.ndarray:
        """uint8 `[height, width, 3]`. `markers` are the positions of the model's mocap bodies."""
        model, data = self.model, self.data
        data.qpos = qpos
        if markers is not None:
            data.mocap_pos = markers
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        return self.shoot(decorate)

    def shoot(
        self,
        decorate: Callable[[mujoco.MjvScene], None] | None = None,
        depth: np.ndarray | None = None,
    ) -> np.ndarray:
        """Of `data` as it stands. `depth` is filled with metres, and inf where there is nothing."""
        model, data, suns = self.model, self.data, self._suns
        # MuJoCo casts no shadow of what lies behind a light's position, even if that is a sun's.
        data.light_xpos[suns] = model.stat.center - model.stat.extent * data.light_xdir[suns]
        mujoco.mjv_updateCamera(model, data, self.view, self._scene)  # the floor is laid under it
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, self.options, None, self.view, everything, self._scene)
        if decorate:
            decorate(self._scene)
        picture = np.empty((self._frame.height, self._frame.width, 3), np.uint8)
        with _gl_context().as_current():
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._buffers)
            mujoco.mjr_render(self._frame, self._scene, self._buffers)
            mujoco.mjr_readPixels(picture, depth, self._frame, self._buffers)
        if depth is not None:
            near, far = self._scene.camera[0].frustum_near, self._scene.camera[0].frustum_far
            depth[:] = np.where(depth < 1, near / (1 - depth * (1 - near / far)), np.inf)[::-1]
        return picture[::-1].copy()  # OpenGL's rows go upwards

    def paint(self, texture: str, colours: np.ndarray) -> None:
        """Give a texture new texels, from 0 to 1."""
        own = self.model.texture(texture)
        own.data = np.rint(255 * colours)
        with _gl_context().as_current():
            mujoco.mjr_uploadTexture(self.model, self._buffers, own.id)

    def close(self) -> None:
        atexit.unregister(self.close)
        with _gl_context().as_current():
            self._buffers.free()


def _make_floors_endless(model: mujoco.MjModel) -> None:
    """Planes collide without end, but are drawn to a size that a good runner soon leaves behind."""
    for plane in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE):
        if (material := model.geom_matid[plane]) >= 0:
            model.geom_size[plane] = (0, 0, 1)
            model.mat_texuniform[material], model.mat_texrepeat[material] = True, 1


@cache
def _gl_context() -> Any:
    """The process's one context.

    MuJoCo reads MUJOCO_GL once, on import. Choosing here works whoever imported it first, and
    spares the actors that never draw the loading of EGL.
    """
    headless = sys.platform == "linux" and not os.environ.get("DISPLAY")
    backend = os.environ.get("MUJOCO_GL", "").strip().lower() or ("egl" if headless else "")
    prepare_for_opengl()
    try:
        module = import_module(f"mujoco.{backend}") if backend in ("egl", "osmesa") else mujoco
        context = module.GLContext(1, 1)
    except Exception as error:  # each backend fails in its own way, AttributeError among them
        raise InputError(
            f"Drawing needs OpenGL, which did not start with MUJOCO_GL={backend}: {error!r}. "
            "Install EGL (Debian: libegl1 and libgl1-mesa-dri) and set MUJOCO_GL=egl, or "
            "libosmesa6 and MUJOCO_GL=osmesa, or go without videos and cameras."
        ) from error
    return context
