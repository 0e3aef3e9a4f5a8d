"""Before the third release, a folder didn't record what a precision such as `auto` had resolved to."""

from pathlib import Path

from videoprose.common.files import digest
from videoprose.common.hub import cached_folder
from videoprose.models.pretrained.precision import precision_on
from videoprose.pipeline.backends.local import LocalBackend
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.families import load_family
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.migrations import old_keys
from videoprose.pipeline.recipes import Recipes
from videoprose.pipeline.settings.keys import ResolvedNames


def record_for_features(family: Family, folder: Path) -> None:
    """Record that int8 features which don't say how they were quantised were so by tensor, as was then usual."""
    if family.config.features.precision != "int8":
        return
    stage = folder / ("02_features" if (folder / "02_features").exists() else "features")
    recipes = Recipes(family.config, stage, reads_features=True)
    first = Journal(recipes.store / ".first_meanings.jsonl")
    for recipe in recipes.as_named:
        recorded = first.records.get(recipe.key, {})
        if (recipes.store / recipe.key).exists() and "computed_in" not in recorded:
            first.add({recipe.key: recorded | {"computed_in": "int8 by tensor"}})


def adopt_captions(executor: Executor | None, family: Family, folder: Path) -> None:
    """Count a local model's captions from then as written in the precision that `auto` stands for now."""
    stage, journals = folder / "captions", folder / "captions"
    if (folder / "05_captions").exists():
        stage, journals = folder / "05_captions", folder / "05_captions/journals"
        bundle = family.config.results / "04_train/model"
        is_this_models = isinstance(family.backend, LocalBackend) and (bundle / "model.json").exists()
        family = load_family(family.config, bundle) if is_this_models else family
    backend = family.backend
    if not isinstance(backend, LocalBackend) or backend.has_own_prompt:  # whose answers were cut short
        return
    checksum = backend.adapters.checksum if backend.adapters else None
    old = Journal(journals / old_keys.local_captions_journal(family.settings.model_dump(), backend.revision, checksum))
    if not old.records:
        return
    resolved = ResolvedNames(stage).last(digest(family.caption_key()))
    is_at_hand = Path(family.settings.model).is_dir() or cached_folder(family.settings.model)
    if not resolved and executor and is_at_hand:
        resolved = {"precision": precision_on(executor.hardware(), family.settings)}
    new = Journal(journals / backend.with_settings(**resolved).caption_journal_name())
    lacking = {key: record for key, record in old.records.items() if key not in new.records}
    if lacking:
        new.add(lacking)
