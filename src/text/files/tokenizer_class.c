#include "text/files/tokenizer_json.h"

#include "base/util.h"

static const struct {
    const char *name, *fast_name;
    sb_tokenizer_class kind;
    bool byte_level;
} classes[] = {
    {"LlamaTokenizer", "LlamaTokenizerFast", SB_TOKENIZER_LLAMA, false},
    {"CodeLlamaTokenizer", "CodeLlamaTokenizerFast", SB_TOKENIZER_CODE_LLAMA, false},
    {"GPT2Tokenizer", "GPT2TokenizerFast", SB_TOKENIZER_GPT2, true},
    {"Qwen2Tokenizer", "Qwen2TokenizerFast", SB_TOKENIZER_QWEN2, true},
};

sb_tokenizer_class sb_tokenizer_class_find(const sb_tokenizer *tokenizer, const json_t *config,
                                           const json_t *model_config) {
    const json_t *name = sb_json_member(config, "tokenizer_class");
    if (!name)
        name = sb_json_member(model_config, "tokenizer_class");
    /* AutoTokenizer does not heed the class that a Mistral folder names. */
    if (sb_json_is_text(sb_json_member(model_config, "model_type"), "mistral"))
        return SB_TOKENIZER_AS_FILED;
    /* Nor can a class apply to the other kind of vocabulary, as DeepSeek's folders would have it.
     */
    for (size_t i = 0; i < SB_COUNT(classes); i++)
        if (sb_json_is_text(name, classes[i].name) || sb_json_is_text(name, classes[i].fast_name))
            return classes[i].byte_level == tokenizer->bpe.byte_level ? classes[i].kind
                                                                      : SB_TOKENIZER_AS_FILED;
    return SB_TOKENIZER_AS_FILED;
}

static sb_status apply_llama(sb_tokenizer *tokenizer, bool is_code, const json_t *config,
                             sb_error *error) {
    bool adds_space = true, legacy = false;
    SB_TRY(sb_json_read_flag(config, "add_prefix_space", &adds_space, error));
    SB_TRY(sb_json_read_flag(config, "legacy", &legacy, error));
    sb_prefix_rule prefix = legacy && !is_code ? SB_PREFIX_ALWAYS : SB_PREFIX_FIRST;
    sb_split_step mark = {.kind = SB_SPLIT_MARK_SPACES,
                          .prefix = adds_space ? prefix : SB_PREFIX_NEVER,
                          .literal = SB_LITERAL(SB_SPACE_MARK)};
    tokenizer->normalizer = (sb_normalizer){0};
    tokenizer->pretokenizer = (sb_pretokenizer){.steps = {mark}, .count = 1};
    tokenizer->bpe.byte_fallback = tokenizer->bpe.fuse_unknown = true;
    tokenizer->bpe.ignore_merges = false;
    tokenizer->decoder =
        (sb_decoder){.byte_fallback = true, .from = mark.literal, .to = SB_LITERAL(" ")};
    if (adds_space || is_code) {
        tokenizer->decoder.strip = SB_LITERAL(" ");
        tokenizer->decoder.strip_count = 1;
    }
    return SB_OK;
}

static const sb_split_step space_prefix = {
    .kind = SB_SPLIT_MARK_SPACES, .prefix = SB_PREFIX_ALWAYS, .literal = {" ", 1}};

/* The file's other steps stay. The class would drop them, but SmolLM2 names this class and was
 * trained with its digits apart. */
static sb_status apply_gpt2(sb_tokenizer *tokenizer, bool adds_space, sb_error *error) {
    sb_pretokenizer filed = tokenizer->pretokenizer;
    tokenizer->pretokenizer = (sb_pretokenizer){0};
    if (adds_space)
        SB_TRY(sb_pretokenizer_add(&tokenizer->pretokenizer, space_prefix, error));
    for (size_t i = 0; i < filed.count; i++)
        if (filed.steps[i].kind != SB_SPLIT_MARK_SPACES)
            SB_TRY(sb_pretokenizer_add(&tokenizer->pretokenizer, filed.steps[i], error));
    return SB_OK;
}

static void apply_qwen2(sb_tokenizer *tokenizer, bool adds_space) {
    sb_split_step words = {.kind = SB_SPLIT_PATTERN, .pattern = SB_PATTERN_QWEN2};
    tokenizer->normalizer = (sb_normalizer){.steps = {{.kind = SB_NORMALIZE_NFC}}, .count = 1};
    tokenizer->pretokenizer =
        (sb_pretokenizer){.steps = {words, space_prefix}, .count = adds_space ? 2 : 1};
    tokenizer->bpe.ignore_merges = false;
}

sb_status sb_tokenizer_class_apply(sb_tokenizer *tokenizer, sb_tokenizer_class kind,
                                   const json_t *config, sb_error *error) {
    if (kind == SB_TOKENIZER_AS_FILED)
        return SB_OK;
    if (kind == SB_TOKENIZER_LLAMA || kind == SB_TOKENIZER_CODE_LLAMA)
        return apply_llama(tokenizer, kind == SB_TOKENIZER_CODE_LLAMA, config, error);
    bool adds_space = false;
    SB_TRY(sb_json_read_flag(config, "add_prefix_space", &adds_space, error));
    if (kind == SB_TOKENIZER_GPT2)
        return apply_gpt2(tokenizer, adds_space, error);
    apply_qwen2(tokenizer, adds_space);
    return SB_OK;
}
