#include "cli/model_flags.h"

#include "base/pool.h"

const option_choice dtype_choices[] = {{"auto", SB_DTYPE_AUTO},
                                       {"f32", SB_DTYPE_F32},
                                       {"bf16", SB_DTYPE_BF16},
                                       {"q8_0", SB_DTYPE_Q8_0},
                                       {0}};

const option_choice numerics_choices[] = {{"1", SB_NUMERICS_1}, {"drift", SB_NUMERICS_DRIFT}, {0}};

static const option_choice isa_choices[] = {{"auto", SB_ISA_AUTO}, {"scalar", SB_ISA_SCALAR},
                                            {"avx2", SB_ISA_AVX2}, {"avx512", SB_ISA_AVX512},
                                            {"neon", SB_ISA_NEON}, {0}};

model_option_table model_flags_options(model_flags *flags) {
    return (model_option_table){{
        {"model", "MODEL",
         "a Hugging Face folder, a GGUF file, owner/name[@revision] or owner/name:Q4_K_M",
         .letter = 'm', .text = &flags->model},
        {"dtype", NULL, "convert the weights at load; auto keeps them as stored",
         .choice = &flags->dtype, .choices = dtype_choices},
        {"numerics", NULL, "the contract (default 1); drift lets the batch change the answer",
         .choice = &flags->numerics, .choices = numerics_choices},
        {"context", "N", "prompt and answer together (default: the model's longest)",
         .count = &flags->context, .min = 1},
        {"chat-template", "FILE", "a Jinja template that replaces the model's",
         .text = &flags->chat_template},
        {"threads", "N", "default: the CPUs that this process may use", .count = &flags->threads,
         .min = 1, .max = SB_MAX_THREADS},
        {"isa", NULL, "the instruction set (default: the fastest here)", .choice = &flags->isa,
         .choices = isa_choices},
        {"max-batch", "N", "sequences in one step", .count = &flags->max_batch, .min = 1},
        {"prefill-chunk", "N", "prompt tokens in one step", .count = &flags->prefill_chunk,
         .min = 1},
        {"kv-tokens", "N", "the most that the KV pool may hold (default: what fits)",
         .count = &flags->kv_tokens, .min = 1},
        {"no-prefix-cache", NULL, "reuse nothing between requests",
         .flag = &flags->no_prefix_cache},
        {"speculate", "N", "draft up to N tokens a step (default 16); 0 is off",
         .count = &flags->speculate, .max = SB_MAX_SPECULATION, .given = &flags->speculate_given},
        {0},
    }};
}

sb_engine_options model_flags_engine_options(const model_flags *flags) {
    return (sb_engine_options){
        .compute = {.numerics = (sb_numerics)flags->numerics,
                    .isa = (sb_isa)flags->isa,
                    .threads = flags->threads},
        .context = flags->context,
        .max_batch = flags->max_batch,
        .prefill_chunk = flags->prefill_chunk,
        .kv_tokens = flags->kv_tokens,
        .no_prefix_cache = flags->no_prefix_cache,
        .speculate = flags->speculate_given && !flags->speculate ? SB_NO_SPECULATION
                                                                 : (int32_t)flags->speculate,
    };
}
