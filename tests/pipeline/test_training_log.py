import pytest
from support.projects import read_lines
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from videoprose.pipeline.families.training_log import TrainingLog


def curve(run, name):
    return [(event.step, event.value) for event in EventAccumulator(str(run / "tensorboard")).Reload().Scalars(name)]


def test_tensorboard_reads_every_step_and_each_epochs_score(finished):
    (run,) = (finished / "artifacts/04_train/runs").iterdir()
    assert [step for step, _ in curve(run, "step/loss")] == list(range(1, 37))
    steps, scores = zip(*curve(run, "epoch/validation_cider"), strict=True)
    assert steps == (12, 24, 36)
    assert scores == pytest.approx([line["validation_cider"] for line in read_lines(run / "log.jsonl")])


def test_steps_that_a_kill_undid_are_drawn_once(tmp_path):
    for done, losses in ((0, [9, 8, 7, 6]), (2, [5, 4, 3])):
        with TrainingLog(tmp_path, [], done, 5) as record:
            for loss in losses:
                record.step({"loss": loss})
    assert curve(tmp_path, "step/loss") == [(1, 9), (2, 8), (3, 5), (4, 4), (5, 3)]
