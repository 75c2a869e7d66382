"""ACT and diffusion, held against LeRobot's own loaders and processors."""

import json
import shutil

import numpy as np
import pytest
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies import ACTConfig, get_policy_class, make_pre_post_processors

import greenroom
from greenroom import cli
from greenroom.checkpoints.loading import load_snapshot
from policies.lerobot.settings import LEROBOT_POLICY
from policies.policy import build_policy
from replay.datasets.statistics import Statistics
from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import ENVIRONMENT_STATE, STATE, Feature, RobotSpec
from tests.running import metrics, summary, train

TYPES = ["act", "diffusion"]
CAMERAS = ["observation.images.wrist", "observation.images.front"]  # not in alphabetical order


@pytest.fixture(scope="module")
def exported(clones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    for name in TYPES:
        words = [f"checkpoint={clones / name}", "format=lerobot", f"output={folder / name}"]
        assert cli.run(["export", *words]) == 0
    return folder


def assert_acts_as_in_lerobot(ours, folder, steps):
    config = PreTrainedConfig.from_pretrained(folder)
    theirs = get_policy_class(config.type).from_pretrained(folder, strict=True)
    on_cpu = {"device_processor": {"device": "cpu"}}
    before, after = make_pre_post_processors(config, folder, preprocessor_overrides=on_cpu)
    rng, options = np.random.default_rng(0), {}
    if config.type == "diffusion":
        options["noise"] = torch.zeros(1, config.horizon, *ours.spec.action.shape)
    for _ in range(steps):
        seen, tensors = {}, {}
        for key in ours.inputs:
            feature = ours.spec.observations[key]
            seen[key] = (rng.random(feature.shape) * (255 if feature.is_image else 1)).astype(
                feature.dtype
            )
            tensor = torch.tensor(seen[key])
            tensors[key] = (tensor.permute(2, 0, 1) / 255 if feature.is_image else tensor)[None]
        torch.manual_seed(0)
        wanted = after(theirs.select_action(before(tensors), **options))[0].numpy()
        assert ours.act(seen) == pytest.approx(wanted, abs=1e-3)


def scored(capsys, *words):
    assert cli.run(["eval", *map(str, words)]) == 0
    return json.loads(capsys.readouterr().out)["returns"]


@pytest.mark.slow
@pytest.mark.parametrize("name", TYPES)
def test_bc_lowers_the_loss_and_resumes_to_the_same_weights(name, clones, tmp_path):
    losses = [row["learner/loss"] for row in metrics(clones / name, "learner/loss")]
    assert losses[-1] < 0.8 * losses[0]
    run_dir = shutil.copytree(clones / name, tmp_path / "moved")
    result = greenroom.train([f"resume={min(run_dir.glob('checkpoints/step_*'))}"])
    assert result["resumed_from_step"] == 16
    assert result["weights_sha256"] == summary(clones / name)["weights_sha256"]


@pytest.mark.slow
@pytest.mark.parametrize("name", TYPES)
def test_an_export_acts_the_same_in_lerobot_past_the_end_of_a_chunk(name, clones, exported):
    assert_acts_as_in_lerobot(greenroom.load_policy(clones / name), exported / name, 32)


@pytest.mark.slow
@pytest.mark.parametrize("name", TYPES)
def test_a_lerobot_folder_scores_as_the_run_did_whatever_torch_drew_before(
    name, clones, exported, capsys
):
    torch.manual_seed(123)
    words = [f"checkpoint={exported / name}", "robot=so101_reach", "episodes=4"]
    returns = scored(capsys, *words, "eval.block_size=2")
    assert returns == summary(clones / name)["eval"]["returns"]


@pytest.mark.slow
def test_a_lerobot_folder_is_fine_tuned_and_gains_the_robots_names(exported, reaches, tmp_path):
    words = ["+exp=bc", "robot=so101_reach", f"data.paths=[{reaches}]", "eval.episodes=0"]
    small = "learner={batch_size:4,lr:1e-4,validation_steps:4}"
    train(tmp_path, *words, small, "total_updates=2", f"init_from={exported}/act")
    before, after = load_snapshot(exported / "act"), load_snapshot(tmp_path)
    assert (before.spec.action.names, after.spec.action.names[0]) == (None, "shoulder_pan.pos")
    changes = [np.abs(after.weights[key] - value).max() for key, value in before.weights.items()]
    assert 0 < max(changes) < 1e-3


@pytest.mark.slow
def test_a_model_with_cameras_that_lerobot_saved_on_cuda_acts_the_same_both_ways(tmp_path):
    features = {key: PolicyFeature(FeatureType.VISUAL, (3, 32, 48)) for key in CAMERAS}
    config = ACTConfig(
        input_features=features | {STATE: PolicyFeature(FeatureType.STATE, (3,))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (2,))},
        chunk_size=2,
        n_action_steps=2,
        dim_model=16,
        dim_feedforward=16,
        n_encoder_layers=1,
        use_vae=False,
        pretrained_backbone_weights=None,
    )
    shapes = dict.fromkeys(CAMERAS, (3, 1, 1)) | {STATE: (3,), "action": (2,)}
    statistics = {k: {"mean": torch.rand(s), "std": torch.rand(s) + 0.1} for k, s in shapes.items()}
    folder = tmp_path / "checkpoints/last/pretrained_model"
    for part in (
        get_policy_class("act")(config),
        *make_pre_post_processors(config, None, dataset_stats=statistics),
    ):
        part.save_pretrained(folder)
    for path in (folder / "config.json", folder / "policy_preprocessor.json"):
        assert '"device": "cpu"' in path.read_text()
        path.write_text(path.read_text().replace('"device": "cpu"', '"device": "cuda"'))
    ours = greenroom.load_policy(tmp_path)
    assert_acts_as_in_lerobot(ours, folder, 2)
    assert (
        cli.run(["export", f"checkpoint={folder}", "format=lerobot", f"output={tmp_path}/b"]) == 0
    )
    assert_acts_as_in_lerobot(ours, tmp_path / "b", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("config.json", '"type": "act"', '"type": "pie"', "of the type pie"),
        ("config.json", '"n_encoder_layers": 1', '"n_encoder_layers": 2', "weights do not fit"),
        ("config.json", '"dim_model": 16', '"dim_model": 32', "weights do not fit"),
        ("config.json", "{", "", "damaged"),
        ("policy_preprocessor.json", "to_batch_processor", "someones_step", "someones_step"),
        ("policy_preprocessor.json", '"state_file"', '"lost"', "lacks the statistics"),
    ],
)
def test_a_model_that_would_act_differently_here_is_refused(
    file, old, new, message, exported, tmp_path
):
    path = shutil.copytree(exported / "act", tmp_path / "act") / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        greenroom.load_policy(path.parent)


def small(options):
    spec = RobotSpec("r", {ENVIRONMENT_STATE: Feature((2,))}, Feature((2,)))
    sizes = {"dim_model": 16, "dim_feedforward": 16, "n_encoder_layers": 1, "use_vae": False}
    return build_policy(Recipe(LEROBOT_POLICY, {"type": "act", "options": sizes | options}), spec)


def test_every_step_of_a_chunk_is_denoised_from_the_noise_that_is_given():
    features = {STATE: Feature((2,)), ENVIRONMENT_STATE: Feature((2,))}
    options = {"n_obs_steps": 1, "down_dims": [8], "noise_scheduler_type": "DDIM"}
    options |= {"num_inference_steps": 2, "normalization_mapping": {}}
    recipe = Recipe(LEROBOT_POLICY, {"type": "diffusion", "options": options})
    policy = build_policy(recipe, RobotSpec("r", features, Feature((3,)))).eval()
    seen, noise = {key: torch.rand(4, 2) for key in features}, torch.randn(4, policy.noise_size)
    start = noise[:, None].repeat(1, policy.model.config.horizon, 1)
    policy.model.reset()
    wanted = policy.model.select_action(dict(seen), noise=start)
    assert torch.equal(policy(seen | {"noise": noise})[:, 0], wanted)
    assert not torch.allclose(policy(seen)[:, 0], wanted)


def test_a_column_that_never_varied_does_not_blow_up_when_it_does():
    policy, rows = small({"normalization_mapping": {"ENV": "MEAN_STD"}}), [[1, 5.0], [5, 5.0]]
    policy.fit(dict.fromkeys([ENVIRONMENT_STATE, "action"], Statistics.of(np.array(rows))))
    seen = policy.processors.on("cpu")[0]({ENVIRONMENT_STATE: torch.tensor([[7, 5.5]])})
    assert seen[ENVIRONMENT_STATE].tolist() == [[2, 0.5]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chunksize": 3}, "Did you mean chunk_size"),
        ({"chunk_size": 3}, "upper bound for the number of action steps"),
        ({"chunk_size": "many"}, "chunk_size"),
        ({"device": "cuda"}, "the run decides it"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        small(options)


@pytest.mark.slow
def test_the_wrong_export_format_names_the_right_one(clones, capsys):
    assert cli.run(["export", f"checkpoint={clones}/act"]) == 2
    assert "Set format=lerobot" in capsys.readouterr().err
