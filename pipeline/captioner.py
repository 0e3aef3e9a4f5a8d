"""Captioning new videos with a trained bundle."""

import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Self

from videoprose.common.devices import choose_device
from videoprose.common.errors import UsageError, UserError
from videoprose.extract.settings import PUBLISHED, STREAMS, Recipe
from videoprose.models.bundle import Bundle, read_decoding
from videoprose.pipeline.config import Layer, build_config, checked_layer
from videoprose.pipeline.datasets.feature_reader import FeatureReader
from videoprose.pipeline.datasets.scan import VideoFile, find_videos
from videoprose.pipeline.executors import Executor
from videoprose.pipeline.lock import only_run_in
from videoprose.pipeline.settings import Config, flatten
from videoprose.pipeline.steps.describing import Describing
from videoprose.pipeline.steps.extraction import Extraction, Footage
from videoprose.pipeline.steps.probing import Probing
from videoprose.pipeline.steps.step import Policy, list_troubles
from videoprose.pipeline.writers import WRITERS, Caption, write_captions

AnyPath = str | PathLike[str]

WORK_FOLDER = ".videoprose"


class Captioner:
    """
    >>> for caption in Captioner.load("artifacts/04_train/model").caption(["new_videos"]):
    ...     print(caption.id, caption.failure or caption.text)
    """

    def __init__(self, bundle: Path, config: Config, recipes: list[Recipe]) -> None:
        self._bundle, self._config, self._recipes = bundle, config, recipes

    @classmethod
    def load(cls, bundle: AnyPath, settings: Mapping[str, Any] | None = None) -> Self:
        """`settings` are as in pipeline.yaml, such as {"executor": "local", "captions.beam_width": 5}."""
        folder = Path(bundle)
        description = Bundle.read(folder)
        if not description.recipes:
            raise UserError(
                f"{folder} was trained on imported features, so it can't caption raw video. Caption new features with "
                "`pipeline run`, as its test split, or train a model from videos."
            )
        trained_on = [Recipe(**recipe) for recipe in description.recipes]
        chosen = checked_layer(flatten(settings or {}), "settings")
        config = build_config(_as_trained(description, trained_on), flatten(read_decoding(folder), "captions."), chosen)
        for recipe in trained_on:
            path = config.features.weights_of(recipe.stream)
            if recipe.weights != PUBLISHED and not (path and path.exists()):
                raise UsageError(
                    f"{folder} was trained with {recipe.backbone} from {description.backbone_weights[recipe.stream]}. "
                    f"Say where those weights are now: --set features.{recipe.stream}_weights=PATH."
                )
        recipes = config.features.recipes()
        _refuse_other_recipes(folder, trained_on, recipes)
        description.load_model(folder, choose_device("cpu"))  # damage should show now, not after hours of extraction
        return cls(folder, config, recipes)

    def caption(
        self, paths: AnyPath | Iterable[AnyPath], out: AnyPath | None = None, retry_failed: bool = False
    ) -> list[Caption]:
        """A caption for each video in these files and folders, by id. An unreadable one has its `failure` set.

        With `out`, the captions are also written there, and a later call repeats none of the work.
        """
        given = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
        files = find_videos(given)
        with ExitStack() as stack:
            folder = Path(out if out is not None else stack.enter_context(tempfile.TemporaryDirectory()))
            for name in WRITERS:
                if (folder / name).exists() and not (folder / WORK_FOLDER).exists():
                    raise UsageError(f"{folder / name} is not ours, and would be replaced. Choose another --out.")
            stack.enter_context(only_run_in(folder / WORK_FOLDER))
            executor = stack.enter_context(Executor(self._config))
            executor.check_nodes(reads=[*given, self._bundle], out=folder / WORK_FOLDER)
            policy = Policy(retry_failed=retry_failed, max_failure_share=self._config.max_failure_share)
            captions, warnings = self._caption(files, folder / WORK_FOLDER, executor, policy)
            write_captions(folder, captions)
            failures = {caption.id: caption.failure for caption in captions if caption.failure}
            list_troubles(folder / "failures.jsonl", failures, "got no caption")
            list_troubles(folder / "warnings.jsonl", warnings, "can be read only in part")
            return captions

    def _caption(
        self, files: dict[str, VideoFile], work: Path, executor: Executor, policy: Policy
    ) -> tuple[list[Caption], dict[str, str]]:
        settings = self._config.features
        probing = Probing(work / "probes.jsonl", files, settings.decode_deadline)
        probing.run(executor, policy)
        videos = {video.id: video for video in probing.videos()}
        footage = {
            name: Footage(files[name].path, video.fingerprint, video.info)
            for name, video in videos.items()
            if video.info
        }
        extraction = Extraction(work / "features", footage, settings, self._recipes)
        extraction.run(executor, policy)
        usable, reader = [videos[name] for name in extraction.results()], FeatureReader(extraction.stores)
        describing = Describing(work / "captions", usable, self._bundle, reader, self._config.captions)
        describing.run(executor, policy)
        failures = probing.failures() | extraction.failures() | describing.failures()
        captions = {caption.id: caption for caption in describing.captions()}
        return [captions.get(name) or Caption(name, failure=failures[name]) for name in files], extraction.warnings()


def _as_trained(bundle: Bundle, recipes: list[Recipe]) -> Layer:
    shared = recipes[0].model_dump(include={"rate", "count", "decode_size", "precision"}, exclude_none=True)
    backbones = dict.fromkeys(STREAMS) | {recipe.stream: recipe.backbone for recipe in recipes}
    weights = {f"{stream}_weights": Path(path) for stream, path in bundle.backbone_weights.items()}
    return flatten({"model": bundle.model, "features": {**shared, **backbones, **weights}})


def _refuse_other_recipes(bundle: Path, trained_on: list[Recipe], chosen: list[Recipe]) -> None:
    then, now = (
        flatten({recipe.stream: recipe.model_dump() for recipe in recipes}) for recipes in (trained_on, chosen)
    )
    # Published weights may be supplied from a folder, on a machine that can't download them. Precision only rounds.
    differences = [
        f"{key} is {now.get(key)}, not {then.get(key)}"
        for key in {**then, **now}
        if now.get(key) != then.get(key) and then.get(key) != PUBLISHED and not key.endswith(".precision")
    ]
    if differences:
        raise UsageError(
            f"{bundle} was trained on features of another recipe: {'; '.join(differences[:3])}. "
            "Leave the features settings out, and the bundle's own are used."
        )
