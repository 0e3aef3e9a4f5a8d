"""Ready settings: for each benchmark, for each paper as it is printed, and for the papers' ablations."""

from pathlib import Path

FOLDER = Path(__file__).parent
AS_PRINTED = "-paper"
PRESETS = [path.stem + variant for path in sorted(FOLDER.glob("*.yaml")) for variant in ("", AS_PRINTED)]
TABLES = {path.stem: path for path in sorted(FOLDER.glob("tables/*.yaml"))}
