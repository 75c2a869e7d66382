"""How much `greenroom-link` and all that it needs take in an empty environment.

    python -m benchmarks.link_size FOLDER [PYTHON]

The environment is left in FOLDER, for `benchmarks.link_learning`. This needs a package index.
"""

import subprocess
import sys
from pathlib import Path

LINK = Path(__file__).parents[1] / "link"


def megabytes(folder: Path) -> float:
    return (
        sum(p.stat().st_size for p in folder.rglob("*") if p.is_file() and not p.is_symlink()) / 1e6
    )


def main(folder: str, python: str = sys.executable) -> None:
    uv, inside = [sys.executable, "-m", "uv", "--quiet"], f"{folder}/bin/python"
    subprocess.run([*uv, "venv", "--python", python, folder], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--refresh-package", "greenroom-link", "--python", inside, LINK],
        check=True,
    )
    (packages,) = Path(folder).glob("lib/*/site-packages")
    print(packages.parent.name, *sorted(path.stem for path in packages.glob("*.dist-info")))
    print(f"installed: {megabytes(Path(folder)):.1f} MB")
    subprocess.run([inside, "-m", "compileall", "-q", packages], check=True)
    print(f"with every file compiled, as pip does: {megabytes(Path(folder)):.1f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else sys.exit(__doc__)
