"""Flan-T5 on CTranslate2: a prompt in, the first word of its reply out."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import Translator, specs
from safetensors import safe_open
from tokenizers import Tokenizer

# All that a converted model can say. The last begins "it is not possible to tell".
REPLIES = ("▁yes", "▁no", "▁it")
# Word for word a question that it was trained on.
_ENTAILMENT = (
    "Premise: {evidence}\n\nHypothesis: {claim}\n\nDoes the premise entail the hypothesis?\n\n"
    "OPTIONS:\n- yes\n- it is not possible to tell\n- no"
)

_Read = Callable[[str], Any]


class Network:
    def __init__(self, folder: Path, cores: int) -> None:
        self._tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        self._translator = Translator(str(folder), inter_threads=cores, intra_threads=1)

    def entails(self, evidence: str, claim: str) -> list[float]:
        return self.ask(_ENTAILMENT.format(evidence=evidence, claim=claim))

    def ask(self, prompt: str) -> list[float]:
        (result,) = self._translator.translate_batch(
            [self._tokenizer.tokenize(prompt, encode_special_tokens=True)],
            max_input_length=0,  # Never cut short.
            max_decoding_length=1,
            beam_size=1,
            return_logits_vocab=True,
        )
        return list(map(float, np.asarray(result.logits[0][0]).ravel()[-len(REPLIES) :]))


def convert(source: Path, target: Path) -> None:
    """Write the model in `source` to `target` in 8 bits, able to say nothing but `REPLIES`.

    CTranslate2's own converter needs PyTorch.
    """
    config = json.loads((source / "config.json").read_text(encoding="utf-8"))
    if (config["model_type"], config["feed_forward_proj"]) != ("t5", "gated-gelu"):
        raise ValueError("it is not a Flan-T5 model")

    def read(name: str) -> Any:
        # Opened for each tensor, or every page that was read would count as this process's memory.
        with safe_open(source / "model.safetensors", "numpy") as tensors:
            return tensors.get_tensor(f"{name}.weight").astype(np.float32, copy=False)

    spec = specs.TransformerSpec.from_config(
        (config["num_layers"], config["num_decoder_layers"]),
        config["num_heads"],
        activation=specs.Activation.GELUTanh,
        ffn_glu=True,
        relative_attention_bias=True,
        rms_norm=True,
    )
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.scale_embeddings = False
        stack.layer_norm.gamma = read(f"{side}.final_layer_norm")
        positions = read(f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias")
        for number, layer in enumerate(stack.layer):
            _fill_layer(layer, read, f"{side}.block.{number}.layer")
            layer.self_attention.relative_attention_bias = positions
            layer.self_attention.relative_attention_max_distance = np.int32(
                config.get("relative_attention_max_distance", 128)
            )

    ids = Tokenizer.from_file(source / "tokenizer.json").compile().get_vocab()
    outputs = ["<pad>", "</s>", "<unk>", *REPLIES]
    output_ids = [ids[token] for token in outputs]
    embeddings = read("shared")
    _set_weight(spec.encoder.embeddings[0], embeddings[: len(ids)])
    _set_weight(spec.decoder.embeddings, embeddings[output_ids])
    _set_weight(spec.decoder.projection, read("lm_head")[output_ids])
    spec.register_source_vocabulary(sorted(ids, key=ids.__getitem__))
    spec.register_target_vocabulary(outputs)
    spec.config.bos_token = spec.config.decoder_start_token = "<pad>"
    spec.validate()
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")


def _fill_layer(layer: Any, read: _Read, name: str) -> None:
    _fill_attention(layer.self_attention, read, f"{name}.0", "SelfAttention", ["qkv", "o"])
    last = f"{name}.1"
    if hasattr(layer, "attention"):
        _fill_attention(layer.attention, read, last, "EncDecAttention", ["q", "kv", "o"])
        last = f"{name}.2"
    layer.ffn.layer_norm.gamma = read(f"{last}.layer_norm")
    _set_weight(layer.ffn.linear_0, read(f"{last}.DenseReluDense.wi_0"))
    _set_weight(layer.ffn.linear_0_noact, read(f"{last}.DenseReluDense.wi_1"))
    _set_weight(layer.ffn.linear_1, read(f"{last}.DenseReluDense.wo"))


def _fill_attention(attention: Any, read: _Read, name: str, kind: str, fused: list[str]) -> None:
    attention.queries_scale = 1.0
    attention.layer_norm.gamma = read(f"{name}.layer_norm")
    for linear, parts in zip(attention.linear, fused, strict=True):
        _set_weight(linear, np.concatenate([read(f"{name}.{kind}.{part}") for part in parts]))


def _set_weight(layer: Any, weight: Any) -> None:
    # CTranslate2 can quantize too, but only with the whole model in memory at four times the size.
    peaks = np.abs(weight).max(axis=1)
    layer.weight_scale = 127 / np.where(peaks > 0, peaks, 127)
    layer.weight = np.rint(weight * layer.weight_scale[:, np.newaxis]).astype(np.int8)
