"""Pictures of each real camera beside and over the twin's view, for aiming it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from greenroom_link.frames import cropped_size
from robots.checks.findings import Findings
from robots.recipe import Recipe
from robots.so101.lift import Lift

_HEIGHT = 360
_CAPTIONS = ("the camera", "the twin", "both")


class TwinViews:
    """What the twin's cameras see, to lay over the real ones' frames. Sizes are (height, width)."""

    def __init__(self, scene: Mapping[str, Any]) -> None:
        """`scene` is the config of a twin with cameras."""
        self._twin: Lift = Recipe.from_json(scene).build(Lift, 1)
        self.cameras = self._twin.cameras

    def view(self, name: str, readings: np.ndarray, frame: tuple[int, ...]) -> np.ndarray:
        """In the proportions of a real `frame`. `readings` are the model's angles."""
        size = _HEIGHT, round(frame[1] * _HEIGHT / frame[0])
        return self._twin.view(name, readings, size, _HEIGHT / self.used_part(name, size)[0])

    def used_part(self, name: str, size: tuple[int, ...]) -> tuple[int, int]:
        """The middle of a picture of that size, which a policy of the twin's gets."""
        return cropped_size(size, self.cameras[name].size)


def save_aiming_pictures(
    frames: Mapping[str, np.ndarray],
    readings: np.ndarray,
    scene: Mapping[str, Any],
    folder: Path,
    findings: Findings,
) -> None:
    twin = TwinViews(scene)
    if others := sorted(frames.keys() - twin.cameras.keys()):
        findings.note(
            f"There is no picture for aiming {', '.join(others)}: the twin's cameras are "
            f"{', '.join(twin.cameras) or 'none'}. Set scene to a twin with your cameras' names."
        )
    for name in sorted(frames.keys() & twin.cameras.keys()):
        seen = Image.fromarray(twin.view(name, readings, frames[name].shape))
        real = Image.fromarray(frames[name]).resize(seen.size)
        height, width = twin.used_part(name, seen.size[::-1])
        sheet = Image.new("RGB", (3 * real.width, _HEIGHT))
        pen, top = ImageDraw.Draw(sheet), (_HEIGHT - height) // 2
        for index, picture in enumerate((real, seen, Image.blend(real, seen, 0.5))):
            sheet.paste(picture, (index * real.width, 0))
            left = index * real.width + (real.width - width) // 2
            pen.rectangle((left, top, left + width - 1, top + height - 1), outline="white")
            pen.text(
                (left + 8, top + 6), _CAPTIONS[index], font_size=18, stroke_width=2, stroke_fill=0
            )
        try:
            folder.mkdir(parents=True, exist_ok=True)
            sheet.save(path := folder / f"{name}.png")
        except OSError as error:
            findings.warn(f"No picture can be saved in {folder}: {error}", "Set pictures=FOLDER.")
            return
        findings.note(
            f"{path} shows the camera {name} beside and over the twin's, whose cube is 20 cm ahead "
            "of the base. The policy sees what is inside the white frame."
        )
