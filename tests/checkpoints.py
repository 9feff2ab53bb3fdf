"""Write small checkpoints with random weights, under the names and in the containers of the published ones.

The names are spelled out here, not taken from faceaudit's modules. Each `*_OPTIONS` builds the matching architecture.
"""

import argparse
import sys
import types
from unittest import mock

import torch
from safetensors.torch import save_file

from faceaudit.telemetry import switch_off_telemetry

IRESNET_OPTIONS = {"width": 4, "blocks": [1, 2, 1, 1], "embedding": 32}
VIT_FACE_OPTIONS = {"depth": 2, "dim": 32, "heads": 4}
FAIRFACE_OPTIONS = {"blocks": [1, 1, 1, 1]}
INSTRUCTBLIP_SIZE = 32


class RandomWeights(dict):
    """A state dict that is filled layer by layer."""

    def __init__(self):
        super().__init__()
        self.generator = torch.Generator().manual_seed(0)

    def normal(self, *shape):
        return torch.randn(shape, generator=self.generator)

    def layer(self, name, *shape, bias=False):
        weight = self.normal(*shape)
        self[f"{name}.weight"] = weight / weight[0].numel() ** 0.5
        if bias:
            self[f"{name}.bias"] = 0.1 * self.normal(shape[0])

    def affine(self, name, channels):
        self[f"{name}.weight"] = 1 + 0.1 * self.normal(channels)
        self[f"{name}.bias"] = 0.1 * self.normal(channels)

    def batch_norm(self, name, channels, affine=True):
        if affine:
            self.affine(name, channels)
        self[f"{name}.running_mean"] = 0.1 * self.normal(channels)
        self[f"{name}.running_var"] = (0.2 * self.normal(channels)).exp()
        self[f"{name}.num_batches_tracked"] = torch.tensor(1000)

    def prelu(self, name, channels):
        self[f"{name}.weight"] = 0.25 + 0.05 * self.normal(channels)


def resnet_weights(adaface, size=112, options=IRESNET_OPTIONS):
    """Return the state dict of an iresnet, or of AdaFace's variant."""
    weights, inputs = RandomWeights(), options["width"]
    conv, norm, prelu = (f"input_layer.{i}" for i in range(3)) if adaface else ("conv1", "bn1", "prelu")
    weights.layer(conv, inputs, 3, 3, 3)
    weights.batch_norm(norm, inputs)
    weights.prelu(prelu, inputs)
    blocks = [(stage, i) for stage, count in enumerate(options["blocks"]) for i in range(count)]
    for number, (stage, i) in enumerate(blocks):
        outputs = options["width"] * 2**stage
        names = [f"layer{stage + 1}.{i}.{n}" for n in ("bn1", "conv1", "bn2", "prelu", "conv2", "bn3", "downsample")]
        if adaface:
            names = [*(f"body.{number}.res_layer.{n}" for n in range(6)), f"body.{number}.shortcut_layer"]
        weights.batch_norm(names[0], inputs)
        weights.layer(names[1], outputs, inputs, 3, 3)
        weights.batch_norm(names[2], outputs)
        weights.prelu(names[3], outputs)
        weights.layer(names[4], outputs, outputs, 3, 3)
        weights.batch_norm(names[5], outputs)
        if i == 0 and not (adaface and stage == 0):
            weights.layer(f"{names[6]}.0", outputs, inputs, 1, 1)
            weights.batch_norm(f"{names[6]}.1", outputs)
        inputs = outputs
    norm, dense, last = (f"output_layer.{i}" for i in (0, 3, 4)) if adaface else ("bn2", "fc", "features")
    weights.batch_norm(norm, inputs)
    weights.layer(dense, options["embedding"], inputs * (size // 16) ** 2, bias=True)
    weights.batch_norm(last, options["embedding"], affine=not adaface)
    return dict(weights)


def write_elasticface(path, size=112, options=IRESNET_OPTIONS):
    """Write a bare state dict, for `iresnet50` with IRESNET_OPTIONS."""
    torch.save(resnet_weights(False, size, options), path)
    return path


def write_adaface(path, size=112, options=IRESNET_OPTIONS):
    """Write a Lightning file with a margin head and objects whose classes are not installed, for `ir50`."""
    name = "pytorch_lightning.callbacks.model_checkpoint"
    module = types.ModuleType(name)
    module.ModelCheckpoint = type("ModelCheckpoint", (), {"__module__": name})
    module.AttributeDict = type("AttributeDict", (dict,), {"__module__": name})
    state = {f"model.{key}": value for key, value in resnet_weights(True, size, options).items()}
    content = {
        "epoch": 25,
        "pytorch-lightning_version": "1.3.8",
        "state_dict": state | {"head.kernel": torch.ones(options["embedding"], 10), "head.t": torch.zeros(1)},
        "callbacks": {module.ModelCheckpoint: {"best_model_score": torch.tensor(0.99).numpy()[()]}},
        "hyper_parameters": module.AttributeDict(arch="ir_50", arguments=argparse.Namespace(m=0.4, root=path.parent)),
    }
    with mock.patch.dict(sys.modules, {name: module, "pytorch_lightning": module}):
        torch.save(content, path)
    return path


def write_cvlface(path, size=112, options=IRESNET_OPTIONS):
    """Write AdaFace's layout inside CVLface's two wrappers, as safetensors, for `ir50`."""
    save_file({f"model.net.{key}": value for key, value in resnet_weights(True, size, options).items()}, path)
    return path


def write_vit_face(path, size=112, options=VIT_FACE_OPTIONS):
    """Write a bare state dict with the class matrix, for `vit_face` with VIT_FACE_OPTIONS."""
    weights, dim = RandomWeights(), options["dim"]
    weights["pos_embedding"] = weights.normal(1, (size // 8) ** 2 + 1, dim)
    weights["cls_token"] = weights.normal(1, 1, dim)
    weights.layer("patch_to_embedding", dim, 3 * 12 * 12, bias=True)
    weights["patch_to_embedding.weight"] /= 128
    for i in range(options["depth"]):
        attention, mlp = (f"transformer.layers.{i}.{part}.fn" for part in range(2))
        weights.affine(f"{attention}.norm", dim)
        weights.layer(f"{attention}.fn.to_qkv", 3 * dim, dim)
        weights.layer(f"{attention}.fn.to_out.0", dim, dim, bias=True)
        weights.affine(f"{mlp}.norm", dim)
        weights.layer(f"{mlp}.fn.net.0", 4 * dim, dim, bias=True)
        weights.layer(f"{mlp}.fn.net.3", dim, 4 * dim, bias=True)
    weights.affine("mlp_head.0", dim)
    weights.layer("loss", 10, dim)
    torch.save(dict(weights), path)
    return path


def write_fairface_resnet(path, options=FAIRFACE_OPTIONS):
    """Write torchvision's ResNet with 18 outputs, in torch's file format of 2019, for `fairface_resnet34`."""
    from torchvision.models.resnet import BasicBlock, ResNet

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = ResNet(BasicBlock, options["blocks"], num_classes=18)
    torch.save(network.state_dict(), path, _use_new_zipfile_serialization=False)
    return path


def write_tiny_instructblip(folder):
    """Write all of InstructBLIP, language model included, in shards, with the Q-Former's tokenizer. It takes 32 px."""
    switch_off_telemetry()
    from transformers import BertTokenizer, InstructBlipConfig, InstructBlipForConditionalGeneration

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "what", "is", "the", "gender", "of", "this", "person", "?"]
    small = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = InstructBlipConfig(
        vision_config=small | {"image_size": INSTRUCTBLIP_SIZE, "patch_size": 8, "initializer_range": 0.1},
        qformer_config=small | {"vocab_size": len(words), "max_position_embeddings": 32, "initializer_range": 0.1},
        text_config=small | {"model_type": "llama", "vocab_size": 1024},
        num_query_tokens=4,
        image_token_index=1023,
        initializer_range=0.1,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = InstructBlipForConditionalGeneration(config)
        torch.nn.init.normal_(model.query_tokens)
    model.save_pretrained(folder, max_shard_size="120KB")
    BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(folder / "qformer_tokenizer")
    return folder
