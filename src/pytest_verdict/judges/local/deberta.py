"""The multilingual model: a DeBERTa-v3 classifier in NumPy (He, Gao and Chen, arXiv:2111.09543).

CTranslate2 has no such model, and 8 bits ruin it, so the sums are in 32.
"""

import json
import math
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from threadpoolctl import threadpool_limits
from tokenizers import Tokenizer

_Array = Any
_WORDS = "deberta.embeddings.word_embeddings.weight"
_ARCHITECTURE = {
    "model_type": "deberta-v2",
    "hidden_act": "gelu",
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
    "share_att_key": True,
    "type_vocab_size": 0,
}
# In the order of `Logits`.
_LABELS = ("entailment", "contradiction", "neutral")


def convert(source: Path, target: Path) -> None:
    """It is run as it was published, so this only checks and copies it."""
    _read_config(source)
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        shutil.copyfile(source / name, target / name)


def _read_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
    is_known = all(config.get(key) == value for key, value in _ARCHITECTURE.items())
    if not is_known or set(config["label2id"]) != set(_LABELS):
        raise ValueError("it is not a DeBERTa-v3 model of entailment")
    return config


class _OneCoreEach:
    """NumPy has one limit for the whole process, so the user gets it back between questions."""

    def __init__(self) -> None:
        self._running = 0
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if not self._running:
                self._limit = threadpool_limits(1, "blas")
            self._running += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._running -= 1
            if not self._running:
                self._limit.restore_original_limits()


_one_core_each = _OneCoreEach()


class Network:
    def __init__(self, folder: Path, cores: int) -> None:
        self._tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        self._config = config = _read_config(folder)
        self._file = folder / "model.safetensors"
        # Two thirds of the file are words, of which only those that are met are read.
        with safe_open(self._file, "numpy") as tensors:
            names = set(tensors.keys()) - {_WORDS}
        self._weights = {name: self._read(name, [slice(None)]) for name in names}
        self._layers = [f"deberta.encoder.layer.{n}" for n in range(config["num_hidden_layers"])]
        distances = self._weights["deberta.encoder.rel_embeddings.weight"]
        distances = self._normalise("deberta.encoder", distances)
        with _one_core_each:
            self._distances = {
                (layer, role): self._project(layer, role, distances)
                for layer in self._layers
                for role in ("query", "key")
            }

    def entails(self, evidence: str, claim: str) -> list[float]:
        pair = self._tokenizer.encode(
            (evidence, claim), encode_special_tokens=True, truncation=None
        )
        with _one_core_each:
            return self._logits(pair.ids)

    def _logits(self, tokens: Sequence[int]) -> list[float]:
        states = self._read(_WORDS, [slice(token, token + 1) for token in tokens])
        states = self._normalise("deberta.embeddings", states)
        buckets = self._buckets(len(tokens))
        for layer in self._layers:
            # Only the first token's state is classified.
            wanted = states[:1] if layer == self._layers[-1] else states
            attended = self._attend(layer, wanted, states, buckets[: len(wanted)])
            states = self._add(f"{layer}.attention.output", attended, wanted)
            inner = _gelu(self._linear(f"{layer}.intermediate.dense", states))
            states = self._add(f"{layer}.output", inner, states)
        (logits,) = self._linear("classifier", _gelu(self._linear("pooler.dense", states)))
        return [float(logits[self._config["label2id"][label]]) for label in _LABELS]

    def _read(self, name: str, rows: list[slice]) -> _Array:
        # Opened each time, or every page that was read would count as this process's memory.
        with safe_open(self._file, "numpy") as tensors:
            tensor = tensors.get_slice(name)
            return np.concatenate([tensor[some] for some in rows]).astype(np.float32)

    def _buckets(self, length: int) -> _Array:
        """For each pair of tokens, the row of their distance: exact when near, and then coarser."""
        middle = self._config["position_buckets"]
        near, farthest = middle // 2, self._config["max_position_embeddings"] - 1
        distance = np.subtract.outer(np.arange(length), np.arange(length))
        far = np.log(np.maximum(abs(distance), near) / near) / math.log(farthest / near)
        coarse = np.sign(distance) * (np.ceil(far * (near - 1)).astype(int) + near)
        rows = middle + np.where(abs(distance) <= near, distance, coarse)
        return np.clip(rows, 0, 2 * middle - 1)

    def _attend(self, layer: str, askers: _Array, states: _Array, buckets: _Array) -> _Array:
        """Content attends to content, content to distance, and distance to content."""
        queries = self._project(layer, "query", askers)
        keys, values = (self._project(layer, role, states) for role in ("key", "value"))
        used = slice(buckets.min(), buckets.max() + 1)
        scores = queries @ keys.swapaxes(1, 2)
        for content, role, place in (
            (queries, "key", np.arange(len(askers))[:, np.newaxis]),
            (keys, "query", np.arange(len(states))),
        ):
            table = content @ self._distances[layer, role][:, used].swapaxes(1, 2)
            cells = place * table.shape[2] + buckets - used.start
            scores += table.reshape(len(table), -1).take(cells, axis=1)
        scores -= scores.max(axis=2, keepdims=True)
        scores /= math.sqrt(3 * keys.shape[2])
        # Weights too small for a normal float would slow the product a hundredfold.
        np.exp(np.maximum(scores, -50, out=scores), out=scores)
        mixed = (scores @ values) / scores.sum(axis=2, keepdims=True)
        return mixed.swapaxes(0, 1).reshape(len(askers), -1)

    def _project(self, layer: str, role: str, states: _Array) -> _Array:
        """Indexed by head, then by token."""
        projected = self._linear(f"{layer}.attention.self.{role}_proj", states)
        heads = self._config["num_attention_heads"]
        return projected.reshape(len(states), heads, -1).swapaxes(0, 1)

    def _add(self, name: str, update: _Array, states: _Array) -> _Array:
        return self._normalise(name, self._linear(f"{name}.dense", update) + states)

    def _linear(self, name: str, states: _Array) -> _Array:
        product = states @ self._weights[f"{name}.weight"].T
        product += self._weights[f"{name}.bias"]
        return product

    def _normalise(self, name: str, states: _Array) -> _Array:
        centred = states - states.mean(axis=1, keepdims=True)
        variance = np.square(centred).mean(axis=1, keepdims=True)
        scaled = centred / np.sqrt(variance + self._config["layer_norm_eps"])
        gain, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return scaled * gain + bias


def _gelu(x: _Array) -> _Array:
    """By the usual approximation, since NumPy has no error function."""
    gate = np.tanh(x * (0.7978846 + 0.0356774 * x * x))
    gate += 1
    gate *= x
    gate /= 2
    return gate
