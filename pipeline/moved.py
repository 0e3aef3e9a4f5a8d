"""Modules that have moved stay importable from their old paths, as the very same modules."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

PACKAGE = "videoprose.pipeline."
MOVED = {
    "lock": "engine.runner",
    "datasets": "inputs",
    "stages.stage": "engine.stage",
    **{name: f"cli.{name}" for name in ("commands", "demo", "flags", "template")},
    **{name: f"engine.{name}" for name in ("console", "executors", "journal")},
}


def _new_path(name: str) -> str | None:
    for old, new in MOVED.items():
        if f"{name}.".startswith(f"{PACKAGE}{old}."):
            return name.replace(PACKAGE + old, PACKAGE + new, 1)
    return None


class OldPaths(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if _new_path(name) else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(str(_new_path(module.__name__)))
