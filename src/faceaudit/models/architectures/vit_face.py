"""Define the Face Transformer of Zhong and Deng (2021), with overlapping patches."""

import re

import torch
from torch import Tensor, nn
from torch.nn import functional

from faceaudit.models.base import Network, Weights
from faceaudit.models.options import ViTFaceOptions

_PUBLISHED_NAMES = {
    r"^transformer\.layers\.(\d+)\.0\.fn\.norm\.": r"blocks.\1.attention_norm.",
    r"^transformer\.layers\.(\d+)\.0\.fn\.fn\.to_qkv\.": r"blocks.\1.qkv.",
    r"^transformer\.layers\.(\d+)\.0\.fn\.fn\.to_out\.0\.": r"blocks.\1.projection.",
    r"^transformer\.layers\.(\d+)\.1\.fn\.norm\.": r"blocks.\1.mlp_norm.",
    r"^transformer\.layers\.(\d+)\.1\.fn\.fn\.net\.": r"blocks.\1.mlp.",
    r"^mlp_head\.0\.": "norm.",
}


class Block(nn.Module):
    """A pre-normalised transformer block. Attention is scaled by the width of the model, not that of a head."""

    def __init__(self, options: ViTFaceOptions) -> None:
        super().__init__()
        dim, hidden = options.dim, options.mlp_dim or 4 * options.dim
        self.heads = options.heads
        self.scale = dim**-0.5
        self.attention_norm = nn.LayerNorm(dim)
        self.qkv = nn.Linear(dim, 3 * dim, bias=False)
        self.projection = nn.Linear(dim, dim)
        self.mlp_norm = nn.LayerNorm(dim)
        self.mlp = nn.Sequential(nn.Linear(dim, hidden), nn.GELU(), nn.Dropout(options.dropout), nn.Linear(hidden, dim))
        self.dropout = nn.Dropout(options.dropout)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).unflatten(2, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in qkv.unbind(2))
        attended = functional.scaled_dot_product_attention(query, key, value, scale=self.scale)
        x = x + self.dropout(self.projection(attended.transpose(1, 2).flatten(2)))
        return x + self.dropout(self.mlp(self.mlp_norm(x)))


class ViTFace(Network):
    """A ViT that returns the class token, the mean patch token, or both concatenated, each normalised after pooling."""

    def __init__(self, size: int, options: ViTFaceOptions) -> None:
        super().__init__()
        dim, patch, stride = options.dim, options.patch, options.stride
        self.pools = options.pool.split("+")
        self.out_features = dim * len(self.pools)
        self.patch_to_embedding = nn.Conv2d(3, dim, patch, stride, padding=patch - stride)
        self.cls_token = nn.Parameter(torch.randn(1, 1, dim))
        self.pos_embedding = nn.Parameter(torch.randn(1, (size // stride) ** 2 + 1, dim))
        self.dropout = nn.Dropout(options.dropout)
        self.blocks = nn.Sequential(*(Block(options) for _ in range(options.depth)))
        self.norm = nn.LayerNorm(dim)

    def forward(self, x: Tensor) -> Tensor:
        patches = self.patch_to_embedding(x).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.cls_token.expand(x.shape[0], -1, -1), patches], dim=1) + self.pos_embedding
        tokens = self.blocks(self.dropout(tokens))
        pooled = (tokens[:, 0] if pool == "cls" else tokens[:, 1:].mean(1) for pool in self.pools)
        return torch.cat([self.norm(vector) for vector in pooled], dim=1)

    def adapt(self, weights: Weights) -> Weights:
        kernel = self.patch_to_embedding.weight
        adapted = {}
        for key, value in weights.items():
            if key == "patch_to_embedding.weight" and value.numel() == kernel.numel():
                value = value.reshape(kernel.shape)
            for theirs, ours in _PUBLISHED_NAMES.items():
                key = re.sub(theirs, ours, key)
            adapted[key] = value
        adapted.pop("loss.weight", None)
        return adapted
