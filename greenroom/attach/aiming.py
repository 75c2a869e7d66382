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


def save_aiming_pictures(
    frames: Mapping[str, np.ndarray],
    readings: np.ndarray,
    scene: Mapping[str, Any],
    folder: Path,
    findings: Findings,
) -> None:
    """`readings` are the model's angles, and `scene` is the config of a twin with cameras."""
    twin: Lift = Recipe.from_json(scene).build(Lift, 1)
    if others := sorted(frames.keys() - twin.cameras.keys()):
        findings.note(
            f"There is no picture for aiming {', '.join(others)}: the twin's cameras are "
            f"{', '.join(twin.cameras) or 'none'}. Set scene to a twin with your cameras' names."
        )
    for name in sorted(frames.keys() & twin.cameras.keys()):
        real = Image.fromarray(frames[name])
        real = real.resize((round(real.width * _HEIGHT / real.height), _HEIGHT))
        height, width = cropped_size(real.size[::-1], twin.cameras[name].size)
        seen = Image.fromarray(twin.view(name, readings, real.size[::-1], _HEIGHT / height))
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
