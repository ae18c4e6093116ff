"""Flan-T5: a prompt in, the first word of its reply out."""

from pathlib import Path
from typing import Any

from pytest_verdict.judges.local.checkpoint import REPLIES
from pytest_verdict.judges.local.model import LazyModel, Logits

# Word for word a question that it was trained on.
_ENTAILMENT = (
    "Premise: {evidence}\n\nHypothesis: {claim}\n\nDoes the premise entail the hypothesis?\n\n"
    "OPTIONS:\n- yes\n- it is not possible to tell\n- no"
)


class T5Model(LazyModel[tuple[Any, Any]]):
    def entails(self, evidence: str, claim: str) -> Logits:
        return self.ask(_ENTAILMENT.format(evidence=evidence, claim=claim))

    def ask(self, prompt: str) -> Logits:
        tokenizer, translator = self._wait_for_model()
        import numpy as np

        (result,) = translator.translate_batch(
            [tokenizer.tokenize(prompt, encode_special_tokens=True)],
            max_input_length=0,  # Never cut short.
            max_decoding_length=1,
            beam_size=1,
            return_logits_vocab=True,
        )
        return Logits(*np.asarray(result.logits[0][0]).ravel()[-len(REPLIES) :].tolist())

    def _read(self, folder: Path) -> tuple[Any, Any]:
        from ctranslate2 import Translator
        from tokenizers import Tokenizer

        return (
            Tokenizer.from_file(folder / "tokenizer.json").compile(),
            Translator(str(folder), inter_threads=self._cores, intra_threads=1),
        )
