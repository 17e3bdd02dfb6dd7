#include "text/files/gguf_families.h"

#include "base/util.h"

/* As llama.cpp has them, but for NFC: it leaves that out, though Qwen's models are trained with it.
 */
static const sb_gguf_family families[] = {
    {"gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat a.x-4.0 mellum "
     "modern-bert roberta-bpe jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code ",
     .pattern = SB_PATTERN_GPT2},
    {"smollm starcoder refact command-r codeshell exaone minerva-7b mellum2 ",
     .pattern = SB_PATTERN_GPT2, .splits_digits = true},
    {"llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2 jina-v5-nano ",
     .pattern = SB_PATTERN_LLAMA3, .ignore_merges = true, .adds_bos = true},
    {"smaug-bpe dbrx chatglm-bpe ", .pattern = SB_PATTERN_LLAMA3},
    {"glm4 glm5 ", .pattern = SB_PATTERN_LLAMA3, .ignore_merges = true},
    {"qwen2 deepseek-r1-qwen ", .pattern = SB_PATTERN_QWEN2, .nfc = true},
    {"stablelm2 hunyuan solar-open grok-2 megrez kormo f2llmv2 domyn-edge bailingmoe bailingmoe2 "
     "llada-moe ",
     .pattern = SB_PATTERN_QWEN2},
    {"tekken pixtral nemotron-3.5-embed ", .pattern = SB_PATTERN_TEKKEN, .ignore_merges = true,
     .adds_bos = true},
};

static bool has_name(const sb_gguf_family *family, sb_string name) {
    for (const char *at = family->names, *end; *at; at = end + 1) {
        end = strchr(at, ' ');
        if (sb_strings_equal(name, sb_piece_between(at, end)))
            return true;
    }
    return false;
}

sb_status sb_gguf_family_find(sb_string name, const sb_gguf_family **out, sb_error *error) {
    for (*out = families; *out < families + SB_COUNT(families); ++*out)
        if (has_name(*out, name))
            return SB_OK;
    return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                   "the pre-tokenizer \"%.*s\" is not supported (supported: gpt-2, smollm, "
                   "llama-bpe, qwen2, tekken, and other names for their patterns)",
                   SB_PIECE_ARGUMENTS(name));
}
