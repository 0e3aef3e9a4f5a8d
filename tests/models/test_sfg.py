import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.toy_models import CPU, random_videos, toy_batch, toy_model
from torch.nn.functional import normalize

from videoprose.models.batch import Videos
from videoprose.models.scenes import Scenes
from videoprose.models.sfg.grouping import ClipGrouping, Frames, ProductGrouping, ProjectedGrouping, SalientGrouping
from videoprose.models.sfg.leading_anchors import LeadingAnchors
from videoprose.models.sfg.losses import inter_loss, intra_loss
from videoprose.models.text.sentence import Length


def test_an_anchor_absorbs_the_one_real_frame_that_scores_highest():
    torch.manual_seed(0)
    grouping, anchors, frames = ProjectedGrouping(8).eval(), torch.randn(3, 8), torch.randn(6, 8)
    grouped, picked = grouping(anchors, frames, torch.arange(6) < 4)
    best = (grouping.query(anchors) @ grouping.key(frames[:4]).T).argmax(1)
    assert picked.tolist() == best.tolist()
    torch.testing.assert_close(grouped, grouping.norm(anchors + frames[best]))


def test_the_choice_is_hard_and_noisy_in_training_yet_passes_gradients():
    torch.manual_seed(0)
    grouping, anchors, frames = ProjectedGrouping(8).train(), torch.randn(1, 8).expand(50, 8), torch.randn(6, 8)
    grouped, picked = grouping(anchors, frames, torch.ones(6, dtype=torch.bool))
    torch.testing.assert_close(grouped, grouping.norm(anchors + frames[picked]))
    assert len(picked.unique()) > 1
    grouped[:, 0].sum().backward()
    assert grouping.query.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("training", [False, True])
def test_each_clip_keeps_one_of_its_own_real_frames(size, training):
    lengths = torch.tensor([1, 2, 7, 11])
    frames = Frames(torch.randn(4, 11, 8), torch.arange(11) < lengths[:, None], torch.arange(11).expand(4, 11))
    kept, _ = ClipGrouping(ProjectedGrouping(8), size, "sum").train(training)(frames)
    for rows, mask, length in zip(kept.indices, kept.mask, lengths, strict=True):
        assert (rows[mask] // size).tolist() == list(range(math.ceil(length / size)))
        assert rows[mask].max() < length


def test_the_printed_selector_is_equation_7_in_training_and_equation_6_in_inference():
    torch.manual_seed(0)
    grouping, mask = ProductGrouping(8, "soft"), torch.ones(6, dtype=torch.bool)
    anchors, frames = 0.3 * torch.randn(3, 8), torch.randn(6, 8)
    torch.manual_seed(1)
    gumbel_noise = -torch.empty(3, 6).exponential_().log()
    torch.manual_seed(1)
    trained, _ = grouping.train()(anchors, frames, mask)
    torch.testing.assert_close(
        trained, grouping.norm(anchors + (anchors @ frames.T + gumbel_noise).softmax(1) @ frames)
    )
    inferred, _ = grouping.eval()(anchors, frames, mask)
    torch.testing.assert_close(inferred, grouping.norm(anchors + frames[(anchors @ frames.T).argmax(1)]))


@pytest.mark.parametrize("block", [SalientGrouping, ProductGrouping])
@pytest.mark.parametrize("training", [False, True])
def test_a_clip_gives_one_whole_frame_and_each_position_as_often_in_training_as_in_inference(block, training):
    torch.manual_seed(0)
    frames = Frames(torch.randn(20, 100, 32), torch.ones(20, 100, dtype=torch.bool), torch.arange(100).expand(20, 100))
    clip = ClipGrouping(block(32), 2, "frame").train(training)
    kept, _ = clip(frames)
    torch.testing.assert_close(
        kept.values, clip.grouping.norm(frames.values.take_along_dim(kept.indices[..., None], 1))
    )
    assert (kept.indices % 2).float().mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("tied", [False, True])
def test_the_contrastive_losses_move_the_word_classifier_only_if_it_is_tied(tied):
    model, outputs = toy_model("sfg", tied_output=tied), torch.randn(3, 16)
    before = model.logits(outputs)
    model(toy_batch()).auxiliary_loss.backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    assert torch.equal(model.logits(outputs), before) != tied


@pytest.mark.parametrize("keep", [False, True])
def test_frames_keep_their_positions_only_when_asked(keep):
    model, batch = toy_model("sfg", keep_positions=keep), toy_batch()
    with_gaps = replace(batch.videos, positions=2 * torch.arange(21).expand(4, 21))
    assert torch.equal(model(replace(batch, videos=with_gaps)).logits, model(batch).logits) != keep


def test_intra_loss_is_infonce_both_ways_without_negatives_from_the_same_video():
    torch.manual_seed(0)
    anchors, triplets, videos = normalize(torch.randn(3, 4)), normalize(torch.randn(3, 4)), [7, 7, 2]

    def one_way(ours, theirs, i):
        rivals = [j for j in range(3) if j == i or videos[j] != videos[i]]
        return -math.log(math.exp(ours[i] @ theirs[i] / 0.5) / sum(math.exp(ours[i] @ theirs[j] / 0.5) for j in rivals))

    expected = sum(one_way(anchors, triplets, i) + one_way(triplets, anchors, i) for i in range(3)) / 3
    assert intra_loss(anchors, triplets, torch.tensor(videos), 0.5).item() == pytest.approx(expected, rel=1e-5)


def test_inter_loss_wants_anchors_nearer_the_triplets_than_the_other_frames():
    near, far = torch.eye(2)[:1], torch.eye(2)[1:]
    assert inter_loss(anchors=near, unpicked=far, triplets=near, margin=0.2) == 0
    assert inter_loss(anchors=far, unpicked=near, triplets=near, margin=0.2) == pytest.approx(1.2)


def test_videos_with_no_unpicked_frame_or_no_triplet_stay_out_of_the_contrastive_losses():
    model = toy_model("sfg", margin=5)
    assert model(toy_batch()).measures["inter_loss"] > 0
    assert model(toy_batch(lengths=(1, 2, 3, 4))).measures["inter_loss"] == 0
    assert model(replace(toy_batch(), triplets=torch.zeros(4, 1, 1, dtype=torch.long))).auxiliary_loss == 0


@pytest.mark.parametrize(("start", "reads_triplets"), [("frames", False), ("triplets", True), ("mixed", True)])
def test_triplets_start_the_anchors_only_in_training_and_only_when_asked(start, reads_triplets):
    model, batch = toy_model("sfg", anchor_start=start), toy_batch()
    other = replace(batch, triplets=batch.triplets.where(batch.triplets == 0, 16))

    def logits(of):
        torch.manual_seed(0)
        return model(of).logits

    assert torch.equal(logits(batch), logits(other))
    model.train()
    assert torch.equal(logits(batch), logits(other)) != reads_triplets


def test_the_second_block_order_groups_the_video_before_the_last_halving():
    videos = Videos.stack(random_videos([16]), CPU)
    first, last = (
        toy_model("sfg", block_order=o).encoder(videos.features, videos.mask) for o in ("clip_first", "clip_last")
    )
    assert (first.unpicked.indices.shape[1], first.frames.indices.shape[1]) == (4, 4)
    assert (last.unpicked.indices.shape[1], last.frames.indices.shape[1]) == (8, 4)


@pytest.mark.parametrize(("fusion", "reaches_words"), [("none", False), ("add", True), ("concat", True)])
def test_anchors_reach_the_words_through_fusion(fusion, reaches_words):
    model = toy_model("sfg", fusion=fusion)
    before = model(toy_batch()).logits
    model.encoder.blocks[-1].video.norm.weight.data *= -1
    assert torch.equal(before, model(toy_batch()).logits) != reaches_words


def test_the_plan_gives_longer_videos_more_sentences_within_the_range_it_was_trained_on():
    model = toy_model("sfg")
    model.calibrate(
        random_videos([10, 20, 30, 40] * 5).__getitem__, [Length(count, 9 * count) for count in (1, 2, 3, 4)] * 5
    )
    state = model.start(Videos.stack(random_videos([1, 20, 31, 300], seed=1), CPU))
    assert state.static["lengths"][:, 0].tolist() == [1, 2, 3, 4]
    assert state.static["lengths"][1:3, 1].tolist() == pytest.approx([18, 27], abs=2)


def test_where_all_videos_are_as_long_the_plan_goes_by_what_they_show():
    model, looks = toy_model("sfg"), [-3, 3]
    videos = [rows + looks[number % 2] for number, rows in enumerate(random_videos([32] * 400))]
    model.calibrate(videos.__getitem__, [Length(2, 20), Length(6, 70)] * 200)
    new = [rows + look for rows, look in zip(random_videos([32, 32], seed=1), looks, strict=True)]
    assert [model.planned_length(model.start(Videos.stack([rows], CPU))).sentences for rows in new] == [2, 6]


@given(st.lists(st.integers(4, 12), min_size=1, max_size=6))
def test_scenes_are_cut_where_the_features_change(lengths):
    truth = np.repeat(np.arange(len(lengths)), lengths)
    scenes = Scenes(np.eye(8)[truth] + np.random.default_rng(0).normal(0, 0.05, (len(truth), 8)))
    assert scenes.of_each_vector(len(lengths)).tolist() == truth.tolist()
    assert scenes.natural_counts((1.0, 1000.0), most=20) == [len(lengths), 1]


def test_a_video_in_which_nothing_changes_is_cut_evenly():
    assert Scenes(np.ones((6, 4))).of_each_vector(3).tolist() == [0, 0, 1, 1, 2, 2]
    assert Scenes(np.zeros((2, 4))).of_each_vector(4).tolist() == [0, 2]


def test_each_sentence_is_led_by_the_anchors_of_its_own_event():
    leads, event = LeadingAnchors(width=2, anchors=6), torch.tensor([0, 0, 0, 1, 2, 2])
    leads.project, leads.remaining.weight.data = torch.nn.Identity(), torch.zeros(3, 2)
    mask, rows = torch.ones(1, 6, dtype=torch.bool), torch.arange(6)[None]
    anchors = Frames(rows[..., None].float().expand(1, 6, 2), mask, rows)

    def led_by(count):
        counts, runs = leads.prepare(anchors, torch.eye(3)[event][None], mask, torch.tensor([count]))
        return leads.embed(torch.arange(count)[None], counts, runs)[0, :, 0].tolist()

    assert (led_by(3), led_by(1)) == ([1, 3, 4.5], [2.5])
    assert led_by(8) == [0, 0, 1, 2, 3, 3, 4, 5]
