"""Define the vision encoder and Q-Former of InstructBLIP (Dai et al., 2023), without its language model."""

import json
from pathlib import Path

import torch
from torch import Tensor, nn

from faceaudit.errors import UserError
from faceaudit.models.base import Network, Weights
from faceaudit.models.checkpoints import load_weights, read_safetensors
from faceaudit.models.options import InstructBlipOptions
from faceaudit.telemetry import switch_off_telemetry

_PARTS = ("vision_model.", "qformer.", "query_tokens")
_INDEX = "model.safetensors.index.json"


class InstructBlip(Network):
    """An encoder that returns the mean of the Q-Former's queries, given the image and a fixed prompt.

    At a size other than the checkpoint's, the position embeddings are interpolated.

    Args:
        folder: A copy of the model as transformers saves it. Shards that hold only the language model may be absent.
    """

    prompt: Tensor

    def __init__(self, folder: Path, options: InstructBlipOptions) -> None:
        super().__init__()
        switch_off_telemetry()
        from transformers import BertTokenizer, InstructBlipConfig, InstructBlipQFormerModel, InstructBlipVisionModel

        for name in ("config.json", "qformer_tokenizer"):
            if not (folder / name).exists():
                raise UserError(f"{folder} has no {name}; give the folder of InstructBLIP as its authors distribute it")
        config = InstructBlipConfig.from_pretrained(folder, local_files_only=True)
        self.out_features = config.qformer_config.hidden_size
        self.native_size = config.vision_config.image_size
        with torch.device("meta"):
            self.vision_model = InstructBlipVisionModel(config.vision_config)
            self.qformer = InstructBlipQFormerModel(config.qformer_config)
            self.query_tokens = nn.Parameter(torch.empty(1, config.num_query_tokens, self.out_features))
        self.qformer.embeddings.position_ids = torch.arange(config.qformer_config.max_position_embeddings)[None]
        load_weights(self, _read_parts(folder), folder, assign=True)

        tokenizer = BertTokenizer.from_pretrained(folder / "qformer_tokenizer", local_files_only=True)
        self.register_buffer("prompt", torch.tensor([tokenizer(options.prompt)["input_ids"]]), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        image = self.vision_model(x, interpolate_pos_encoding=x.shape[-1] != self.native_size).last_hidden_state
        queries = self.query_tokens.expand(x.shape[0], -1, -1)
        prompt = self.prompt.expand(x.shape[0], -1)
        output = self.qformer(input_ids=prompt, query_embeds=queries, encoder_hidden_states=image).last_hidden_state
        return output[:, : queries.shape[1]].mean(1)


def _read_parts(folder: Path) -> Weights:
    """Return the vision encoder's and the Q-Former's tensors in float32, reading only the shards that hold them."""
    shards = {"model.safetensors"}
    if (folder / _INDEX).exists():
        try:
            index = json.loads((folder / _INDEX).read_bytes())["weight_map"]
        except (ValueError, KeyError) as error:
            raise UserError(f"{folder / _INDEX} is truncated or not an index of shards; fetch it again") from error
        shards = {shard for key, shard in index.items() if key.startswith(_PARTS)}
    weights: Weights = {}
    for shard in sorted(shards):
        weights |= read_safetensors(folder / shard, _PARTS)
    return {key: value.float() for key, value in weights.items() if not key.endswith(".position_ids")}
