"""Each backbone's rows equal those of its own library, used in the way that library documents."""

from contextlib import closing

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from support.backbones import TINY_TIMM, TINY_XCLIP, save_image_classifier, save_timm, save_xclip
from support.videos import write_video

from videoprose.common.errors import UsageError, UserError
from videoprose.extract.container import Damage
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.decoders import read_frames
from videoprose.extract.extractor import Extractor
from videoprose.extract.probe import probe
from videoprose.extract.settings import FeatureSettings
from videoprose.pipeline.engine.worker import Device
from videoprose.pipeline.ops.features import load_backbones


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", range(240))


def extract(path, threads=1, **values):
    settings = FeatureSettings(**{"appearance": None, "motion": None, **values})
    with (
        closing(load_backbones(settings, settings.recipes(), Device("cpu", threads))) as runner,
        closing(DecoderProcess(settings.decode_deadline)) as decoder,
    ):
        return Extractor(settings, runner, decoder).extract(
            path, probe(path), [recipe.stream for recipe in settings.recipes()]
        )


def images(path, times):
    return [Image.fromarray(frame) for frame in read_frames(path, probe(path), list(times), 256, Damage())]


def assert_same_rows(rows, expected):
    error = np.linalg.norm(rows - expected.detach().numpy(), axis=1) / np.linalg.norm(rows.astype(float), axis=1)
    assert error.max() < 0.02


@pytest.mark.slow
def test_the_default_backbones_load_from_the_hub_and_match_their_libraries(video):
    defaults = FeatureSettings()
    features = extract(video, appearance=defaults.appearance, motion=defaults.motion)
    assert features["motion"].times.tolist() == [second + 0.5 for second in range(8)]
    frames = images(video, features["motion"].times)

    resnet = timm.create_model(defaults.appearance, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(resnet))
    assert_same_rows(features["appearance"].rows, resnet(torch.stack([transform(frame) for frame in frames])))
    xclip = transformers.XCLIPModel.from_pretrained(defaults.motion)
    pixels = transformers.AutoImageProcessor.from_pretrained(defaults.motion)(frames, return_tensors="pt").pixel_values
    with torch.no_grad():
        assert_same_rows(features["motion"].rows, xclip.visual_projection(xclip.vision_model(pixels[0]).pooler_output))


def test_a_hub_classifier_gives_its_class_token_and_not_a_random_pooler(video, tmp_path):
    classifier = save_image_classifier(tmp_path)
    features = extract(video, appearance="local/vit", appearance_weights=tmp_path)["appearance"]
    inputs = transformers.AutoImageProcessor.from_pretrained(tmp_path)(
        images(video, features.times), return_tensors="pt"
    )
    assert_same_rows(features.rows, classifier.vit(**inputs).last_hidden_state[:, 0])


def test_a_torchvision_cnn_sees_a_clip_centred_on_each_row(video, tmp_path):
    network = torchvision.models.video.mc3_18().eval()
    torch.save(network.state_dict(), tmp_path / "mc3.pth")
    rows = extract(video, motion="torchvision/mc3_18", motion_weights=tmp_path / "mc3.pth", count=1)["motion"].rows
    clip = torch.tensor(np.stack(images(video, 4 + np.arange(-8, 8) / 15))).permute(0, 3, 1, 2)
    network.fc = torch.nn.Identity()
    assert_same_rows(rows, network(torchvision.models.video.MC3_18_Weights.DEFAULT.transforms()(clip)[None]))


@pytest.mark.parametrize(("name", "width"), [("x3d_xs", 2048), ("slowfast_r50", 2304)])
@pytest.mark.slow
def test_pytorchvideo_checkpoints_load_and_a_video_shorter_than_a_window_gets_a_row(name, width, tmp_path):
    from pytorchvideo.models import hub

    torch.save({"model_state": getattr(hub, name)().state_dict(), "epoch": 1}, tmp_path / "weights.pyth")
    short = write_video(tmp_path / "a.mp4", range(3))
    features = extract(short, motion=f"pytorchvideo/{name}", motion_weights=tmp_path / "weights.pyth")["motion"]
    assert features.rows.shape == (1, width)
    assert features.rows.std() > 0


def test_int8_rows_are_near_the_exact_ones_and_kept_apart_from_them(video, tmp_path):
    motion = {"motion": TINY_XCLIP, "motion_weights": save_xclip(tmp_path / "xclip")}
    exact, rough = (extract(video, precision=each, **motion)["motion"].rows for each in ("auto", "int8"))
    assert 0 < np.linalg.norm(rough - exact) < 0.1 * np.linalg.norm(exact)
    assert FeatureSettings(precision="int8").recipes()[0].key != FeatureSettings().recipes()[0].key


def test_rows_depend_neither_on_the_threads_nor_on_the_other_stream(video, tmp_path):
    appearance = {"appearance": TINY_TIMM, "appearance_weights": save_timm(tmp_path / "a.safetensors"), "rate": 3.3}
    motion = {"motion": TINY_XCLIP, "motion_weights": save_xclip(tmp_path / "xclip"), "rate": 3.3}
    together = extract(video, threads=3, **appearance | motion)
    assert np.array_equal(together["appearance"].rows, extract(video, **appearance)["appearance"].rows)
    assert np.array_equal(together["motion"].rows, extract(video, **motion)["motion"].rows)
    assert len(together["motion"].rows) == len(together["appearance"].rows) == 26


@pytest.mark.parametrize("stream", ["appearance", "motion"])
def test_weights_with_a_tensor_missing_are_refused_and_never_filled_with_noise(stream, video, tmp_path):
    file = (
        save_timm(tmp_path / "a.safetensors") if stream == "appearance" else save_xclip(tmp_path) / "model.safetensors"
    )
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    del tensors["conv1.0.weight" if stream == "appearance" else "visual_projection.weight"]
    save_file(tensors, file)
    with pytest.raises(UserError, match=rf"(?s)Can't load .*features.{stream}_weights"):
        extract(video, **{stream: TINY_TIMM if stream == "appearance" else TINY_XCLIP, f"{stream}_weights": tmp_path})


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize(("stream", "name"), [("appearance", TINY_TIMM), ("motion", "torchvision/r3d_18")])
def test_a_checkpoint_cannot_run_code(stream, name, video, tmp_path):
    torch.save({"weight": RunsCode(tmp_path / "ran")}, tmp_path / "weights.pth")
    with pytest.raises(UserError, match="Can't load"):
        extract(video, **{stream: name, f"{stream}_weights": tmp_path / "weights.pth"})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("values", [{"appearance": "resnet19"}, {"motion": "x3d"}, {"appearance": "resnet18.nope"}])
def test_an_unknown_backbone_is_a_usage_error(values, video):
    with pytest.raises(UsageError):
        extract(video, **values)
