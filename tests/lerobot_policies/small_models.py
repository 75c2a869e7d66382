"""Each type of LeRobot's policies at a size that builds in moments, with nothing downloaded.

Where a type names a pretrained part, it gets a folder with a tiny random one of the same class.
"""

import string
from dataclasses import dataclass, field
from types import SimpleNamespace

import draccus
import numpy as np
import torch
import transformers
from lerobot.configs import PreTrainedConfig
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference
from lerobot.processor import bind_relative_anchor
from tokenizers import Tokenizer, models, pre_tokenizers

from robots.spec import ENVIRONMENT_STATE, STATE, Feature, RobotSpec

FRONT, WRIST = "observation.images.front", "observation.images.wrist"
JOINTS = ("a.pos", "b.pos", "gripper.pos")
FEATURES = {
    STATE: Feature((3,), names=JOINTS),
    ENVIRONMENT_STATE: Feature((2,)),
    WRIST: Feature((32, 32, 3), "uint8"),  # not in alphabetical order
    FRONT: Feature((32, 32, 3), "uint8"),
}
SENTENCE = "pick up the cube"
LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
LAYERS |= {"num_attention_heads": 2}
CHUNKS = {"chunk_size": 6, "n_action_steps": 3}


@dataclass(frozen=True)
class Small:
    type: str
    options: dict
    inputs: tuple = (STATE, WRIST, FRONT)
    noise: tuple | None = None  # [steps, width], as its docstring gives them
    clones: bool = True
    features: dict = field(default_factory=FEATURES.copy)

    @property
    def spec(self):
        features = {key: self.features[key] for key in self.inputs}
        return RobotSpec("small", features, Feature((3,), names=JOINTS), 30)


def tokenizer(**special):
    letters = ["<pad>", "<eos>", "<bos>", "<unk>", *string.printable]
    inner = Tokenizer(models.BPE({t: i for i, t in enumerate(letters)}, [], unk_token="<unk>"))
    inner.pre_tokenizer = pre_tokenizers.Whitespace()
    named = {f"{name}_token": f"<{name}>" for name in ("pad", "eos", "bos", "unk")}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, extra_special_tokens=special, **named
    )


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


def act(folder, patch):
    sizes = {"dim_model": 16, "dim_feedforward": 16, "n_encoder_layers": 1}
    return Small("act", sizes | CHUNKS | {"n_vae_encoder_layers": 1}, (STATE, ENVIRONMENT_STATE))


def diffusion(folder, patch):
    sizes = {"down_dims": [8], "horizon": 8, "n_action_steps": 3, "num_inference_steps": 2}
    return Small("diffusion", sizes, (STATE, ENVIRONMENT_STATE), (8, 3))


def vqbet(folder, patch):
    sizes = {f"gpt_{name}_dim": 16 for name in ("input", "output", "hidden")}
    sizes |= {"gpt_n_layer": 1, "vqvae_embedding_dim": 8, "vqvae_enc_hidden_dim": 8}
    steps = {"n_obs_steps": 3, "action_chunk_size": 3, "n_vqvae_training_steps": 2}
    return Small(
        "vqbet", sizes | steps | {"crop_shape": [28, 28], "use_group_norm": True}, (STATE, FRONT)
    )


def tdmpc(folder, patch):
    sizes = {"mlp_dim": 16, "latent_dim": 8, "use_mpc": False}
    return Small("tdmpc", sizes, (STATE, ENVIRONMENT_STATE), clones=False)


def gaussian_actor(folder, patch):
    return Small("gaussian_actor", {"latent_dim": 8}, (STATE, ENVIRONMENT_STATE), clones=False)


def multi_task_dit(folder, patch):
    text = LAYERS | {"vocab_size": 128, "eos_token_id": 1, "bos_token_id": 2}
    vision = LAYERS | {"image_size": 32, "patch_size": 16}
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=vision))
    clip = saved(folder / "clip", model, tokenizer())
    options = {"vision_encoder_name": clip, "text_encoder_name": clip, "image_crop_shape": None}
    options |= {"hidden_dim": 16, "num_layers": 1, "num_heads": 2, "timestep_embed_dim": 8}
    options |= {"horizon": 8, "n_action_steps": 3, "num_inference_steps": 2}
    return Small("multi_task_dit", options, noise=(8, 3))


def smolvla(folder, patch):
    text = LAYERS | {"model_type": "llama", "vocab_size": 128, "num_hidden_layers": 2}
    text |= {"hidden_size": 32, "num_key_value_heads": 1, "head_dim": 16, "pad_token_id": 0}
    vision = LAYERS | {"image_size": 32, "patch_size": 8}
    config = transformers.SmolVLMConfig(text_config=text, vision_config=vision, pad_token_id=0)
    special = {f"{name}_token": f"<{name}>" for name in ("image", "fake_image", "global_image")}
    processor = transformers.SmolVLMProcessor(
        transformers.SmolVLMImageProcessor(),
        tokenizer(**special),
        transformers.SmolVLMVideoProcessor(),
    )
    options = {"vlm_model_name": saved(folder / "vlm", config, processor), "num_vlm_layers": 2}
    options |= {"resize_imgs_with_padding": [32, 32], "num_steps": 2, "max_action_dim": 8}
    return Small("smolvla", options | CHUNKS, noise=(6, 8))


def _paligemma(name, folder, patch):
    """Its sizes are written into LeRobot's source, so they are changed there."""
    module = __import__(get_policy_class(name).__module__, fromlist=[""])
    sizes = {"width": 16, "depth": 2, "mlp_dim": 16, "num_heads": 8, "num_kv_heads": 1}
    whole = module.PaliGemmaForConditionalGenerationWithPiGemma

    def small(config):
        config.vision_config.update(LAYERS | {"projection_dim": 16})
        config.projection_dim = 16
        return whole(config=config)

    patch.setattr(module, "get_gemma_config", lambda _: module.GemmaConfig(**sizes, head_dim=4))
    patch.setattr(module, "PaliGemmaForConditionalGenerationWithPiGemma", small)
    options = {"text_tokenizer_name": saved(folder / "tokenizer", tokenizer())}
    return options | CHUNKS | {"image_resolution": [28, 28], "max_action_dim": 8}


def pi0(folder, patch):
    options = _paligemma("pi0", folder, patch) | {"num_inference_steps": 2}
    return Small("pi0", options | {"use_relative_actions": True}, noise=(6, 8))


def pi05(folder, patch):
    options = _paligemma("pi05", folder, patch) | {"num_inference_steps": 2}
    return Small("pi05", options | {"dtype": "bfloat16"}, noise=(6, 8))


def xvla(folder, patch):
    vision = {"depths": [1], "patch_size": [7], "patch_stride": [4], "patch_padding": [3]}
    vision |= {"patch_prenorm": [False], "embed_dim": [16], "num_heads": [2], "num_groups": [2]}
    text = {"model_type": "bart", "vocab_size": 128, "d_model": 16}
    for side in ("encoder", "decoder"):
        text |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 16}
    florence = {"vision_config": vision | {"projection_dim": 16}, "text_config": text}
    options = {"florence_config": florence, "tokenizer_name": saved(folder / "bart", tokenizer())}
    options |= {"hidden_size": 16, "depth": 1, "num_heads": 2, "len_soft_prompts": 2}
    options |= {"action_mode": "auto", "max_action_dim": 8, "num_denoising_steps": 2}
    return Small("xvla", options | CHUNKS, noise=(6, 8))


def fineart_vla(folder, patch):
    options = _paligemma("pi05", folder, patch) | {"num_inference_steps": 2}
    options |= {"enable_fast_action_loss": False, "auto_fit_fast_tokenizer": False}
    return Small("fineart_vla", options | {"recipe": None}, noise=(6, 8))


def evo1(folder, patch):
    words = tokenizer(a_token="<IMG_CONTEXT>", b_token="<img>", c_token="</img>")
    config = transformers.InternVLConfig(
        vision_config=LAYERS | {"image_size": [28, 28], "patch_size": [7, 7]},
        text_config=LAYERS | {"model_type": "qwen2", "vocab_size": 128, "num_key_value_heads": 1},
        image_token_id=words.convert_tokens_to_ids("<IMG_CONTEXT>"),
        image_seq_length=4,
    )
    options = {"vlm_model_name": saved(folder / "vlm", transformers.InternVLModel(config), words)}
    options |= {"image_resolution": [28, 28], "vlm_num_layers": 1, "use_flash_attn": False}
    options |= dict.fromkeys(("embed_dim", "hidden_dim", "state_hidden_dim"), 16)
    options |= {"num_heads": 2, "num_layers": 1, "num_inference_timesteps": 2, "max_action_dim": 8}
    return Small("evo1", options | CHUNKS, noise=(6, 8))


TEMPLATE = """{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}
{% for c in m.content %}{% if c.type == 'text' %}{{ c.text }}
{% else %}<|vision_start|><|image_pad|><|vision_end|>
{% endif %}{% endfor %}{% endif %}{% endfor %}"""


def _qwen(folder, family, vision):
    """A vision-language model of Qwen's, with its processor. `family` begins its classes' names."""
    marks = {"image": "image_pad", "video": "video_pad"} | {
        name: name for name in ("vision_start", "vision_end", "im_start", "im_end")
    }
    words = tokenizer(**{f"{name}_token": f"<|{mark}|>" for name, mark in marks.items()})
    ids = {f"{name}_token_id": getattr(words, f"{name}_token_id") for name in [*marks][:4]}
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "rope_theta": 1e4}
    text = LAYERS | {"vocab_size": 256, "num_key_value_heads": 1, "head_dim": 8}
    text |= {"rope_parameters": rope, "bos_token_id": 2, "eos_token_id": 1, "pad_token_id": 0}
    vision |= {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    vision |= {"out_hidden_size": 16, "patch_size": 8}
    config = getattr(transformers, f"{family}Config")(text_config=text, vision_config=vision, **ids)
    sizes = {"patch_size": 8, "size": {"shortest_edge": 32 * 32, "longest_edge": 32 * 32}}
    processor = getattr(transformers, f"{family}Processor")(
        transformers.Qwen2VLImageProcessor(**sizes),
        words,
        transformers.Qwen2VLVideoProcessor(**sizes),
        chat_template=TEMPLATE,
    )
    model = getattr(transformers, f"{family}ForConditionalGeneration")(config)
    return saved(folder / "qwen", model, processor)


def eo1(folder, patch):
    options = {"vlm_base": _qwen(folder, "Qwen2_5_VL", {"fullatt_block_indexes": [0]})}
    options |= {"image_min_pixels": 32 * 32, "image_max_pixels": 32 * 32, "recipe": None}
    options |= {"num_denoise_steps": 2, "max_action_dim": 8}
    return Small("eo1", options | CHUNKS, noise=(6, 8))


def vla_jepa(folder, patch):
    options = {"qwen_model_name": _qwen(folder, "Qwen3VL", {"deepstack_visual_indexes": [0]})}
    options |= {"enable_world_model": False, "action_hidden_size": 16, "action_num_layers": 1}
    options |= {"action_num_heads": 2, "action_attention_head_dim": 8, "num_inference_timesteps": 2}
    return Small("vla_jepa", options | CHUNKS | {"dtype": "float32"}, noise=(6, 3))


def wall_oss_05(folder, patch):
    qwen = _qwen(folder, "Qwen2_5_VL", {"fullatt_block_indexes": [0]})
    sizes = {"hidden_size": 16, "intermediate_size": 16, "hidden_act": "silu"}
    vlm = transformers.AutoConfig.from_pretrained(qwen).to_dict()
    vlm |= {"dim_inputs": [16, 16], "experts": [sizes, sizes], "action_hidden_size": 16}
    words = len(transformers.AutoTokenizer.from_pretrained(qwen))  # it adds two of its own
    vlm |= {"noise_scheduler": {}, "action_token_id": words + 1, "attention_dropout": 0.0}
    options = {"pretrained_name_or_path": qwen, "vlm_config": vlm, "recipe": None}
    options |= {"camera_key_mapping": {FRONT: "face_view", WRIST: "right_wrist_view"}}
    options |= {"use_language_recipe": False, "postprocess_action_dim": 3}
    return Small("wall_oss_05", options | CHUNKS, noise=(6, 26))


def lingbot_vla_v2(folder, patch):
    options = {"tokenizer_path": _qwen(folder, "Qwen3VL", {"deepstack_visual_indexes": [0]})}
    options |= {"resize_imgs_with_padding": [32, 32], "num_steps": 2, "use_moe": False}
    options |= {"image_max_pixels": 32 * 32, "image_min_pixels": 32 * 32, "dtype": "float32"}
    options |= {"expert_hidden_size": 16, "expert_intermediate_size": 16, "action_head_dim": 8}
    options |= {"action_num_attention_heads": 2, "action_num_key_value_heads": 1}
    for name, key in (("state", STATE), ("action", "action")):
        span = {"origin_keys": [{key: {"start": 0, "end": 3}}]}
        options[f"{name}_slots"] = {f"{key}.arm.position": span}
    return Small("lingbot_vla_v2", options | CHUNKS, noise=(6, 55))


def cosmos3_nano(folder, patch):
    qwen = _qwen(folder, "Qwen3VL", {"deepstack_visual_indexes": [0]})
    parts = transformers.AutoConfig.from_pretrained(qwen).to_dict()
    backbone = {key: parts[key] for key in parts if key.endswith(("_config", "_token_id"))}
    options = {"tokenizer_name": qwen, "mot_backbone": backbone, "num_inference_steps": 2}
    options |= {"vae": {"base_dim": 4, "decoder_base_dim": 4, "num_res_blocks": 1}, "fps": 30}
    options |= {"chunk_size": 4, "n_action_steps": 4, "view_size": [32, 32]}
    return Small("cosmos3_nano", options, clones=False)


def cosmos3_edge(folder, patch):
    small = cosmos3_nano(folder, patch)
    backbone = small.options["mot_backbone"] | {"vision_config": LAYERS}
    kept = {*LAYERS, "vocab_size", "num_key_value_heads", "head_dim", "rope_parameters"}
    backbone["text_config"] = {k: v for k, v in backbone["text_config"].items() if k in kept}
    backbone["projector_config"] = dict.fromkeys(
        ("input_hidden_size", "merger_intermediate_size", "out_hidden_size"), 16
    )
    return Small("cosmos3_edge", small.options | {"mot_backbone": backbone}, clones=False)


def longwam(folder, patch):
    video = {
        "num_attention_heads": 2,
        "attention_head_dim": 12,
        "in_channels": 4,
        "out_channels": 4,
    }
    video |= {"text_dim": 16, "freq_dim": 16, "ffn_dim": 16, "num_layers": 1}
    vae = {"base_dim": 4, "z_dim": 4, "num_res_blocks": 1}
    vae |= {"latents_mean": [0.0] * 4, "latents_std": [1.0] * 4}
    text = {
        "vocab_size": 128,
        "d_model": 16,
        "d_kv": 8,
        "d_ff": 16,
        "num_layers": 1,
        "num_heads": 2,
    }
    options = {"video_config": video, "vae_config": vae, "text_encoder_config": text}
    options |= {"tokenizer_name": saved(folder / "t5", tokenizer()), "dtype": "float32"}
    options |= {"camera_keys": [WRIST, FRONT], "camera_size": [32, 32], "past_obs_steps": 16}
    options |= {
        "future_video_steps": 16,
        "action_horizon": 16,
        "n_action_steps": 3,
    }
    options |= {"action_dim": 3, "proprio_dim": 3, "action_hidden_dim": 16, "action_ffn_dim": 16}
    return Small("longwam", options | {"num_inference_steps": 2}, clones=False)


TYPES = [act, diffusion, vqbet, tdmpc, gaussian_actor, multi_task_dit, smolvla, pi0, pi05, xvla]
TYPES += [fineart_vla, evo1, eo1, vla_jepa, wall_oss_05, lingbot_vla_v2]
TYPES += [cosmos3_nano, cosmos3_edge, longwam]


def frames(spec, count, seed=0):
    """`[count, ...]` of each observation, and of the action."""
    rng, found = np.random.default_rng(seed), {}
    for key, feature in (spec.observations | {"action": spec.action}).items():
        values = rng.random((count, *feature.shape))
        found[key] = (values * 255 if feature.is_image else values * 40 - 10).astype(feature.dtype)
    return found


def save_as_lerobot_does(small, folder, rename_map=None):
    """With random weights and made-up statistics, through LeRobot's classes alone."""
    features, statistics = {}, {}
    kinds = {STATE: "STATE", ENVIRONMENT_STATE: "ENV", "action": "ACTION"}
    for key, values in frames(small.spec, 50, seed=1).items():
        values, name = torch.tensor(values), (rename_map or {}).get(key, key)
        shape = values.shape[1:]
        if key not in kinds:
            values, shape = values.reshape(-1, 3, 1, 1) / 255, (3, *shape[:2])
        features[name] = {"type": kinds.get(key, "VISUAL"), "shape": list(shape)}
        shares = {"min": 0, "q01": 0.01, "q10": 0.1, "q90": 0.9, "q99": 0.99, "max": 1}
        statistics[name] = {name: values.quantile(share, 0) for name, share in shares.items()}
        statistics[name] |= {"mean": values.mean(0), "std": values.std(0)}
    kind = PreTrainedConfig.get_choice_class(small.type)
    values = {"output_features": {"action": features.pop("action")}, "input_features": features}
    own = {"pretrained_backbone_weights": None, "action_feature_names": list(JOINTS)}
    values |= {key: value for key, value in own.items() if hasattr(kind, key)}
    config = draccus.decode(kind, values | small.options | {"device": "cpu"})
    torch.manual_seed(0)
    model = get_policy_class(small.type)(config)
    with torch.no_grad():  # some begin with layers of zeros, which would hide their inputs
        for parameter in model.parameters():
            if parameter.numel() and not parameter.any():
                parameter.normal_(std=0.1)
    data = SimpleNamespace(fps=30, features={"action": {"names": JOINTS}}, stats=statistics)
    before, after = make_pre_post_processors(config, dataset_stats=statistics, dataset_meta=data)
    if rename_map:
        before.steps[0].rename_map = rename_map
    return saved(folder, model, before, after)


class InLeRobot:
    """A folder as LeRobot loads it and plays it."""

    def __init__(self, folder, **options):
        config = PreTrainedConfig.from_pretrained(folder)
        vars(config).update(options, device="cpu")
        self.model = get_policy_class(config.type).from_pretrained(folder, config=config)
        on_cpu = {"preprocessor_overrides": {"device_processor": {"device": "cpu"}}}
        self.before, self.after = make_pre_post_processors(config, folder, **on_cpu)
        bind_relative_anchor(self.model, self.before)

    def prepared(self, observation, task=SENTENCE):
        copied = {key: value.copy() for key, value in observation.items()}
        return self.before(prepare_observation_for_inference(copied, torch.device("cpu"), task))

    @torch.no_grad()
    def act(self, observation, task=SENTENCE, **options):
        torch.manual_seed(0)
        batch = self.prepared(observation, task)
        return self.after(self.model.select_action(batch, **options))[0].float().numpy()
