"""What can be set of a simulated camera and of a scene's looks. See docs/cameras.md."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le, Lt

from robots.errors import InputError
from robots.settings.types import Interval, Positive, Share

type RendererName = Literal["fast", "opengl"]
type Coordinate = Annotated[float, Ge(-1e4), Le(1e4)]
type Point = tuple[Coordinate, Coordinate, Coordinate]
type Area = tuple[tuple[Coordinate, Coordinate], tuple[Coordinate, Coordinate]]  # two corners
type Side = Annotated[int, Ge(1), Le(1024)]


@dataclass(frozen=True)
class CameraSettings:
    size: tuple[Side, Side] = (32, 32)  # height and width
    samples: Annotated[int, Ge(1), Le(4)] = 2  # along each side of a pixel
    depth: Positive | None = None  # it gives depth, with 255 at this many metres
    # Where it is, in its body's frame. Without a position it is the model's camera of that name.
    body: str = "world"
    position: Point | None = None
    target: Point | None = None
    up: Point = (0, 0, 1)
    fovy: Annotated[float, Gt(0), Lt(150)] | None = None  # degrees
    # Drawn for each episode.
    shift: Annotated[float, Ge(0), Le(10)] = 0.0  # metres along each axis
    turn: Annotated[float, Ge(0), Le(90)] = 0.0  # degrees about each axis
    zoom: Annotated[float, Ge(0), Le(0.5)] = 0.0  # a share of the field's width
    latency: Interval[Annotated[float, Ge(0), Le(2)]] = (0, 0)  # seconds
    fps: Interval[Annotated[float, Ge(1)]] | None = None  # a slower camera repeats its frames

    def __post_init__(self) -> None:
        if (self.position is None) != (self.target is None):
            raise InputError("A camera needs both position and target, or neither.")


@dataclass(frozen=True)
class Looks:
    """Drawn for each episode. The defaults leave the model as it is."""

    colours: Share = 0.0  # the most that each channel of a colour changes
    any_colour: tuple[str, ...] = ()  # geoms that get a new colour; those alike stay alike
    textures: Share = 0.0  # the most contrast of the ground's and the background's new patterns
    light: Share = 0.0  # how far its direction and strength change
    shadows: Share = 0.0  # of the episodes
    clutter: Annotated[int, Ge(0), Le(64)] = 0  # things to see, which nothing collides with
    clutter_size: Interval[Positive] = (0.02, 0.12)
    clutter_area: Area = ((-1, -1), (1, 1))
    clear_area: Area | None = None  # where there is none
    exposure: Share = 0.0  # also white balance and the tone curve
    noise: Share = 0.0  # the most that a pixel's channel is off
    blur: Share = 0.0  # 1 is the mean of 3 x 3 pixels
