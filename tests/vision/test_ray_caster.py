import mujoco
import numpy as np
import pytest

from robots.errors import InputError
from robots.vision.camera import SimulatedCamera
from robots.vision.settings import CameraSettings, Looks

SIZES = {
    "box": "0.12 0.07 0.05",
    "sphere": "0.1",
    "capsule": "0.05 0.1",
    "cylinder": "0.07 0.11",
    "ellipsoid": "0.14 0.06 0.09",
}
WEDGE = "-.1 -.08 -.06  .1 -.08 -.06  -.1 .08 -.06  .1 .08 -.06  -.07 0 .09  .07 0 .09"
SCENE = """
<mujoco>
  <visual><headlight ambient=".3 .3 .3" diffuse=".2 .2 .2" specular="0 0 0"/></visual>
  <statistic extent="1" center="0 0 0"/>
  <asset><mesh name="wedge" vertex="{wedge}"/></asset>
  <worldbody>
    <light directional="true" dir=".4 .3 -1" diffuse=".5 .5 .5" specular="0 0 0"/>
    <geom type="plane" size=".6 .5 1" rgba=".2 .7 .2 1"/>
    <camera name="eye" pos="0 -.6 .5" xyaxes="1 0 0 0 .5 1" fovy="50"/>
    <body><freejoint/><geom {shape} rgba=".9 .2 .1 1"/></body>
  </worldbody>
</mujoco>
"""
SHAPES = {kind: f'type="{kind}" size="{size}"' for kind, size in SIZES.items()}


def drawn(shape, poses, renderer, looks=None, **settings):
    """Colours and depths, before the sensor."""
    spec = mujoco.MjSpec.from_string(SCENE.format(wedge=WEDGE, shape=shape))
    own, rows = CameraSettings(**{"size": (60, 90), "samples": 1} | settings), np.arange(len(poses))
    camera = SimulatedCamera(
        spec, "eye", own, looks or Looks(), renderer, 1, lambda _, n: np.zeros((len(rows), *n))
    )
    draw, found = camera.renderer.draw, []
    camera.renderer.draw = lambda shots: found.append(draw(shots)) or found[0]
    camera.pictures(rows, rows, 0 * rows, poses)
    camera.close()
    return found[0]


def tossed(count=8):
    """The last lies across the edge of the picture, and one reaches behind the camera."""
    rng = np.random.default_rng(0)
    places = rng.uniform((-0.2, -0.2, 0.05), (0.2, 0.2, 0.3), (count, 3))
    places[-2:] = (0.17, -0.52, 0.42), (0.45, 0, 0.2)
    turns = rng.normal(size=(count, 4))
    return np.hstack((places, turns / np.linalg.norm(turns, axis=1, keepdims=True)))


def is_red(colours):
    return colours[..., 0] > 2 * colours[..., 1]


@pytest.mark.parametrize("kind", SHAPES)
def test_depths_are_those_of_mujocos_own_rays(kind):
    model = mujoco.MjModel.from_xml_string(SCENE.format(wedge=WEDGE, shape=SHAPES[kind]))
    data, (_, depths) = mujoco.MjData(model), drawn(SHAPES[kind], tossed(), "fast")
    v, u = np.tan(np.radians(25)) / 60 * np.mgrid[59:-60:-2, -89:90:2]
    for pose, depth in zip(tossed(), depths, strict=True):
        data.qpos = pose
        mujoco.mj_forward(model, data)
        rays = np.stack((u, v, -np.ones_like(u)), axis=2) @ data.cam_xmat[0].reshape(3, 3).T
        wanted = [
            mujoco.mj_ray(model, data, data.cam_xpos[0], ray, None, True, -1, None)
            for ray in rays.reshape(-1, 3)
        ]
        wanted = np.where(np.less(wanted, 0), np.inf, wanted).reshape(depth.shape)
        assert np.isclose(depth, wanted, atol=1e-4).mean() > 0.997  # but for rays that graze


@pytest.mark.parametrize("kind", SHAPES)
def test_outlines_depths_and_shading_are_those_of_mujocos_opengl(kind, monkeypatch):
    monkeypatch.setattr("robots.rendering._FACETS", (64, 32))
    ours, our_depths = drawn(SHAPES[kind], tossed(), "fast")
    theirs, their_depths = drawn(SHAPES[kind], tossed(), "opengl")
    both, either = is_red(ours) & is_red(theirs), is_red(ours) | is_red(theirs)
    assert either.sum() > 1000 and both.sum() > 0.98 * either.sum()
    assert np.median(np.abs(our_depths[both] - their_depths[both])) < 0.001
    assert (np.isinf(our_depths) == np.isinf(their_depths)).mean() > 0.99
    assert np.abs(ours - theirs).mean() < 0.01


def test_a_mesh_is_drawn_as_a_close_hull():
    shape = 'type="mesh" mesh="wedge"'
    ours, theirs = (is_red(drawn(shape, tossed(), name)[0]) for name in ("fast", "opengl"))
    assert (theirs & ~ours).sum() < 0.01 * theirs.sum() < 0.01 * ours.sum() < 0.0135 * theirs.sum()


def test_a_boxs_shadow_falls_where_opengl_casts_it():
    def shadow(renderer):
        lit, shaded = (
            drawn(SHAPES["box"], tossed(), renderer, Looks(shadows=n))[0] for n in (0, 1)
        )
        return (lit - shaded)[..., 1] > 0.15

    ours, theirs = shadow("fast"), shadow("opengl")
    assert theirs.sum() > 500 and (ours & theirs).sum() > 0.85 * (ours | theirs).sum()


def test_shadows_fall_on_other_shapes_too():
    slab = f'{SHAPES["box"]} rgba=".9 .2 .1 1"/><geom type="box" size=".2 .2 .01" pos="0 0 -.12"'
    level = np.array([[0, 0, 0.3, 1, 0, 0, 0]], float)
    ours, theirs = (
        np.subtract(*(drawn(slab, level, name, Looks(shadows=n))[0] for n in (0, 1)))[..., 0] > 0.2
        for name in ("fast", "opengl")
    )
    assert theirs.sum() > 30 and (ours & theirs).sum() > 0.8 * (ours | theirs).sum()


@pytest.mark.parametrize("samples", [2, 3, 4])
def test_a_pixel_is_the_mean_of_a_finer_picture(samples):
    fine, depths = drawn(SHAPES["capsule"], tossed(), "fast", size=(11 * samples, 17 * samples))
    coarse, least = drawn(SHAPES["capsule"], tossed(), "fast", size=(11, 17), samples=samples)
    assert coarse == pytest.approx(
        fine.reshape(-1, 11, samples, 17, samples, 3).mean((2, 4)), abs=1e-5
    )
    assert np.array_equal(least, depths.reshape(-1, 11, samples, 17, samples).min((2, 4)))


def test_what_cannot_be_cast_is_refused():
    spec = mujoco.MjSpec.from_string(
        '<mujoco><asset><hfield name="h" nrow="2" ncol="2" size="1 1 1 1"/></asset><worldbody>'
        '<camera name="eye"/><geom name="hill" type="hfield" hfield="h"/></worldbody></mujoco>'
    )
    with pytest.raises(
        InputError, match=r"cannot draw the hfield hill\. Set robot\.renderer=opengl"
    ):
        SimulatedCamera(
            spec, "eye", CameraSettings(), Looks(), "fast", 1, lambda _, n: np.zeros((1, *n))
        )
