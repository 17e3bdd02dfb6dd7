from functools import partial

from ..family import FULL, GROUPED, YARN, Family, Layout, with_rope_pairs

SMOLLM3 = Family(
    "smollm3",
    {
        "architectures": ["SmolLM3ForCausalLM"],
        **GROUPED,
        "num_hidden_layers": 4,
        "pad_token_id": None,
    },
    partial(Layout.llama, tied=True),
    options=[
        {"no_rope_layers": [0, 1, 0, 1]},
        {"no_rope_layer_interval": 3, "use_sliding_window": True, "sliding_window": 29},
        {"rope_theta": ..., "tie_word_embeddings": ...},
    ],
    published={
        "SmolLM3-3B": {"no_rope_layers": [1, 1, 1, 0], "no_rope_layer_interval": 4}
        | {"layer_types": [FULL] * 4, "max_window_layers": 28, "pretraining_tp": 2}
        | {"sliding_window": None, "use_sliding_window": False, "tie_word_embeddings": True}
    },
    to_gguf=with_rope_pairs,
    gguf_options=[{"rope_scaling": YARN}],
    for_converter={},
)
