"""The writer of every model that the tests and the benchmarks make.

    folder = write_model(tmp_path / "model", "qwen3", seed=1, max_position_embeddings=256)

A new family is one file in families/. The default sizes are multiples of no tile,
and the weights are large enough for a wrong detail to show. Answers are noise, and seldom stop
early.
"""

from .architectures import FAMILIES, QUANTISABLE, make_config, tensors_of
from .folders import encode, make_weights, write_model, write_safetensors
from .tokenizer import (
    CHATML,
    END_OF_TEXT,
    IM_END,
    IM_START,
    MERGES,
    PLAIN_ADDED_TOKENS,
    SPECIAL_TOKENS,
    TOKENIZER_SIZE,
    VOCABULARY_SIZE,
    token_texts,
    write_tokenizer,
)
