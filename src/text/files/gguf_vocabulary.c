/* A GGUF file stores no steps: they follow from `model` and `pre`. */
#include "text/files/gguf_reader.h"

#include "base/util.h"

#define KEY SB_TOKENIZER_KEY

typedef sb_gguf_reader reader;

/* The steps that a byte-level vocabulary implies by tokenizer.ggml.pre. */
typedef struct {
    const char *names; /* each followed by a space */
    sb_pattern pattern;
    bool splits_digits, splits_as_deepseek; /* before the pattern */
    bool nfc, ignore_merges, adds_bos;
} gguf_family;

/* As llama.cpp has them, but for NFC: it leaves that out, though Qwen's models are trained with it.
 */
static const gguf_family families[] = {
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
    {"qwen35 ", .pattern = SB_PATTERN_QWEN35, .nfc = true},
    {"gpt-4o llama4 kanana2 talkie minimax-m2 ", .pattern = SB_PATTERN_GPT4O},
    {"inkling2 granite-embed-multi-97m ", .pattern = SB_PATTERN_GPT4O, .ignore_merges = true},
    {"kimi-k2 ", .pattern = SB_PATTERN_KIMI},
    {"deepseek-v3 hunyuan-dense hy_v4 joyai-llm ", .pattern = SB_PATTERN_DEEPSEEK_WORDS,
     .splits_as_deepseek = true},
};

static sb_status find_family(sb_string name, const gguf_family **out, sb_error *error) {
    for (*out = families; *out < families + SB_COUNT(families); ++*out)
        if (sb_piece_is_among(name, (*out)->names))
            return SB_OK;
    return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                   "the pre-tokenizer \"%.*s\" is not supported (supported: gpt-2, smollm, "
                   "llama-bpe, qwen2, qwen35, tekken, gpt-4o, deepseek-v3, kimi-k2, and other "
                   "names for their patterns)",
                   SB_PIECE_ARGUMENTS(name));
}

static sb_status require_array(reader *in, const char *key, sb_gguf_kind kind,
                               const sb_gguf_value **out) {
    SB_TRY(sb_gguf_get_array(in->gguf, key, kind, out, in->error));
    return *out ? SB_OK : SB_FAIL(in->error, SB_ERR_FORMAT, "there is no %s", key);
}

static sb_status require_one_per_token(reader *in, const sb_gguf_value *array) {
    if (array && array->count != in->tokens->count)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "%s has %zu entries for %zu tokens", array->key,
                       array->count, in->tokens->count);
    return SB_OK;
}

static sb_status refuse_flag(reader *in, const char *key, const char *model) {
    bool is_set = false;
    SB_TRY(sb_gguf_get_bool(in->gguf, key, &is_set, in->error));
    if (is_set)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED,
                       "%s is not supported for the tokenizer model \"%s\"", key, model);
    return SB_OK;
}

/* The converter marks WordPiece's first pieces, where BERT marks the others. It leaves control
 * tokens and those in brackets alone. */
static sb_string spell_as_bert(sb_string piece, int64_t type, sb_buffer *spelling) {
    const sb_string mark = sb_string_of(SB_SPACE_MARK);
    if (piece.length > mark.length && sb_string_starts_with(piece, mark))
        return (sb_string){piece.bytes + mark.length, piece.length - mark.length};
    if (type != SB_GGUF_NORMAL ||
        (piece.length > 1 && piece.bytes[0] == '[' && piece.bytes[piece.length - 1] == ']'))
        return piece;
    sb_buffer_truncate(spelling, 0);
    sb_buffer_append_text(spelling, "##");
    sb_buffer_append(spelling, piece.bytes, piece.length);
    return sb_string_of_buffer(spelling);
}

static sb_status add_token(reader *in, sb_token id, sb_buffer *spelling) {
    sb_tokenizer *tokenizer = &in->text->tokenizer;
    sb_string piece = sb_gguf_string_at(in->tokens, (size_t)id);
    int64_t type = sb_gguf_token_type(in, (size_t)id);
    if (type < SB_GGUF_NORMAL || type > SB_GGUF_BYTE)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "token %d has the unknown type %lld", id,
                       (long long)type);
    if (type == SB_GGUF_UNUSED)
        return sb_piece_table_set(&in->text->unused_tokens, id, piece, in->error);
    if (tokenizer->model == SB_PIECES_WORDPIECE)
        piece = spell_as_bert(piece, type, spelling);
    if (spelling->failed)
        return SB_FAIL_NOMEM(in->error);
    if (type != SB_GGUF_NORMAL && type != SB_GGUF_BYTE)
        SB_TRY(sb_added_tokens_add(&tokenizer->added, piece, id,
                                   type == SB_GGUF_USER_DEFINED ? 0 : SB_ADDED_SPECIAL, in->error));
    /* Added tokens are pieces too, since a merge may name one. */
    return sb_piece_table_set(&tokenizer->pieces, id, piece, in->error);
}

static sb_status read_tokens(reader *in) {
    SB_TRY(require_array(in, KEY("tokens"), SB_GGUF_STRING, &in->tokens));
    SB_TRY(sb_gguf_get_array(in->gguf, KEY("token_type"), SB_GGUF_INTEGER, &in->types, in->error));
    SB_TRY(require_one_per_token(in, in->types));
    if (in->tokens->count > SB_TOKEN_ID_LIMIT)
        return SB_FAIL(in->error, SB_ERR_LIMIT, "there are more than %d tokens", SB_TOKEN_ID_LIMIT);
    sb_buffer spelling = {0};
    sb_status status = SB_OK;
    for (size_t id = 0; id < in->tokens->count && status == SB_OK; id++)
        status = add_token(in, (sb_token)id, &spelling);
    sb_buffer_free(&spelling);
    in->text->tokenizer.decoder.literal_added_tokens = in->text->tokenizer.model == SB_PIECES_BPE;
    return status;
}

/* The converter writes a space inside a merge's token as this. Where the normaliser leaves no
 * spaces, such a merge can never apply. */
static bool has_escaped_space(sb_string merge) {
    const char *end = merge.bytes + merge.length;
    return sb_literal_find(&SB_LITERAL("\u0120"), merge.bytes, end) < end;
}

static sb_status read_merges(reader *in) {
    sb_bpe *bpe = &in->text->tokenizer.bpe;
    const sb_gguf_value *merges;
    SB_TRY(require_array(in, KEY("merges"), SB_GGUF_STRING, &merges));
    for (size_t i = 0; i < merges->count; i++) {
        sb_string merge = sb_gguf_string_at(merges, i);
        sb_status status = sb_bpe_add_merge_line(bpe, merge, in->error);
        if (status != SB_ERR_FORMAT || bpe->byte_level || !has_escaped_space(merge))
            SB_TRY(status);
    }
    return SB_OK;
}

static sb_status read_scores(reader *in, const sb_gguf_value **scores) {
    SB_TRY(require_array(in, KEY("scores"), SB_GGUF_REAL, scores));
    return require_one_per_token(in, *scores);
}

static sb_status add_pattern(reader *in, sb_pattern pattern) {
    sb_split_step step = {.kind = SB_SPLIT_PATTERN, .pattern = pattern};
    return sb_pretokenizer_add(&in->text->tokenizer.pretokenizer, step, in->error);
}

static sb_status add_nfc(reader *in) {
    sb_normalizer_step nfc = {.kind = SB_NORMALIZE_NFC};
    return sb_normalizer_add(&in->text->tokenizer.normalizer, nfc, in->error);
}

static sb_status read_byte_level(reader *in, sb_string pre) {
    sb_tokenizer *tokenizer = &in->text->tokenizer;
    const gguf_family *family;
    SB_TRY(find_family(pre, &family, in->error));
    SB_TRY(refuse_flag(in, KEY("add_space_prefix"), "gpt2"));
    SB_TRY(refuse_flag(in, KEY("remove_extra_whitespaces"), "gpt2"));
    sb_split_step digits = {.kind = SB_SPLIT_DIGITS, .delimiter = SB_DELIMITER_ISOLATED};
    if (family->nfc)
        SB_TRY(add_nfc(in));
    if (family->splits_digits)
        SB_TRY(sb_pretokenizer_add(&tokenizer->pretokenizer, digits, in->error));
    if (family->splits_as_deepseek) {
        SB_TRY(add_pattern(in, SB_PATTERN_DEEPSEEK_NUMBERS));
        SB_TRY(add_pattern(in, SB_PATTERN_DEEPSEEK_CJK));
    }
    SB_TRY(add_pattern(in, family->pattern));
    tokenizer->bpe.byte_level = tokenizer->decoder.byte_level = true;
    tokenizer->bpe.ignore_merges = family->ignore_merges;
    in->adds_bos = family->adds_bos;
    in->adds_separator = sb_piece_is_among(pre, "roberta-bpe jina-v1-en jina-v2-code ");
    in->has_one_separator = sb_piece_is_among(pre, "modern-bert ");
    SB_TRY(read_tokens(in));
    return read_merges(in);
}

/* SentencePiece's way with spaces. */
static sb_status mark_spaces(reader *in, bool adds_space) {
    sb_tokenizer *tokenizer = &in->text->tokenizer;
    const sb_literal space = SB_LITERAL(" "), mark = SB_LITERAL(SB_SPACE_MARK);
    sb_normalizer_step prepend = {.kind = SB_NORMALIZE_PREPEND, .to = mark};
    sb_normalizer_step replace = {.kind = SB_NORMALIZE_REPLACE, .from = space, .to = mark};
    if (adds_space) {
        SB_TRY(sb_normalizer_add(&tokenizer->normalizer, prepend, in->error));
        tokenizer->decoder.strip = space;
        tokenizer->decoder.strip_count = 1;
    }
    tokenizer->decoder.from = mark;
    tokenizer->decoder.to = space;
    return sb_normalizer_add(&tokenizer->normalizer, replace, in->error);
}

static sb_token find_unknown(const reader *in) {
    for (size_t id = 0; id < in->tokens->count; id++)
        if (sb_gguf_token_type(in, id) == SB_GGUF_UNKNOWN)
            return (sb_token)id;
    return SB_NO_TOKEN;
}

static void fall_back_on_bytes(reader *in) {
    sb_bpe *bpe = &in->text->tokenizer.bpe;
    bpe->byte_fallback = in->text->tokenizer.decoder.byte_fallback = true;
    bpe->unknown = find_unknown(in);
    bpe->has_unknown = bpe->fuse_unknown = bpe->unknown != SB_NO_TOKEN;
}

static sb_status read_sentencepiece(reader *in, sb_string pre) {
    if (!sb_piece_is(pre, "default"))
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED,
                       "the pre-tokenizer \"%.*s\" is not supported for the tokenizer model "
                       "\"llama\" (supported: default)",
                       SB_PIECE_ARGUMENTS(pre));
    const sb_gguf_value *scores;
    bool adds_space = true;
    SB_TRY(refuse_flag(in, KEY("remove_extra_whitespaces"), "llama"));
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("add_space_prefix"), &adds_space, in->error));
    SB_TRY(mark_spaces(in, adds_space));
    SB_TRY(read_tokens(in));
    SB_TRY(read_scores(in, &scores));
    for (size_t id = 0; id < scores->count; id++)
        if (sb_gguf_token_type(in, id) == SB_GGUF_NORMAL)
            SB_TRY(sb_bpe_add_scored_merges(&in->text->tokenizer.bpe, (sb_token)id,
                                            sb_gguf_real_at(scores, id), in->error));
    fall_back_on_bytes(in);
    in->unknown = 0;
    in->bos = 1;
    in->eos = 2;
    in->adds_bos = true;
    return SB_OK;
}

static sb_status read_gemma4(reader *in, sb_string pre) {
    (void)pre;
    SB_TRY(refuse_flag(in, KEY("add_space_prefix"), "gemma4"));
    SB_TRY(refuse_flag(in, KEY("remove_extra_whitespaces"), "gemma4"));
    SB_TRY(mark_spaces(in, false));
    SB_TRY(read_tokens(in));
    fall_back_on_bytes(in);
    in->needs_bos = true; /* early files wrongly say that it has none */
    return read_merges(in);
}

static sb_status read_wordpiece(reader *in, sb_string pre) {
    (void)pre;
    sb_tokenizer *tokenizer = &in->text->tokenizer;
    sb_bert_options options = {true, true, true, true};
    SB_TRY(
        sb_gguf_get_bool(in->gguf, KEY("normalizer.lowercase"), &options.lowers_case, in->error));
    options.strips_accents = options.lowers_case;
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("normalizer.strip_accents"), &options.strips_accents,
                            in->error));
    SB_TRY(sb_normalizer_add_bert(&tokenizer->normalizer, options, in->error));
    SB_TRY(sb_pretokenizer_add_bert(&tokenizer->pretokenizer, in->error));
    tokenizer->model = SB_PIECES_WORDPIECE;
    tokenizer->wordpiece = SB_BERT_WORDPIECE;
    tokenizer->decoder = SB_BERT_DECODER;
    in->unknown = 100;
    in->bos = 101;
    in->separator = 102;
    return read_tokens(in);
}

static sb_status read_unigram_steps(reader *in) {
    sb_tokenizer *tokenizer = &in->text->tokenizer;
    bool nfc = false, adds_space = false, removes_spaces = false;
    const sb_gguf_value *map;
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("normalizer.nfc"), &nfc, in->error));
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("add_space_prefix"), &adds_space, in->error));
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("remove_extra_whitespaces"), &removes_spaces, in->error));
    SB_TRY(
        sb_gguf_get_array(in->gguf, KEY("precompiled_charsmap"), SB_GGUF_INTEGER, &map, in->error));
    if (nfc)
        SB_TRY(add_nfc(in));
    if (map && map->count) {
        for (size_t i = 0; i < map->count; i++)
            sb_buffer_append_byte(&tokenizer->normalizer.map.compiled,
                                  (char)sb_gguf_integer_at(map, i));
        SB_TRY(sb_normalizer_add_map(&tokenizer->normalizer, in->error));
    }
    if (!removes_spaces)
        return mark_spaces(in, adds_space);
    tokenizer->decoder = SB_METASPACE_DECODER(true);
    return sb_pretokenizer_add_marked_words(&tokenizer->pretokenizer, SB_PREFIX_ALWAYS, in->error);
}

static sb_status read_unigram(reader *in, sb_string pre) {
    (void)pre;
    const sb_gguf_value *scores;
    in->text->tokenizer.model = SB_PIECES_UNIGRAM;
    SB_TRY(read_unigram_steps(in));
    SB_TRY(read_tokens(in));
    SB_TRY(read_scores(in, &scores));
    for (size_t id = 0; id < scores->count; id++)
        SB_TRY(sb_unigram_add_score(&in->text->tokenizer.unigram,
                                    (double)sb_gguf_real_at(scores, id), in->error));
    in->eos = 1;
    /* llama.cpp always assumes T5's 2, which in XLM-RoBERTa ends the text. */
    sb_token unknown = find_unknown(in);
    in->unknown = unknown == SB_NO_TOKEN ? 2 : unknown;
    in->adds_separator = true; /* as XLM-RoBERTa does, whose older files do not say so */
    return SB_OK;
}

sb_status sb_gguf_read_vocabulary(reader *in) {
    static const struct {
        const char *name;
        sb_status (*read)(reader *in, sb_string pre);
    } models[] = {{"gpt2", read_byte_level},
                  {"llama", read_sentencepiece},
                  {"gemma4", read_gemma4},
                  {"bert", read_wordpiece},
                  {"t5", read_unigram}};
    sb_string model = {0}, pre = sb_string_of("default");
    SB_TRY(sb_gguf_get_string(in->gguf, KEY("model"), &model, in->error));
    SB_TRY(sb_gguf_get_string(in->gguf, KEY("pre"), &pre, in->error));
    if (!model.bytes)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "there is no tokenizer (no " KEY("model") ")");
    in->unknown = in->bos = in->eos = in->separator = SB_NO_TOKEN;
    for (size_t i = 0; i < SB_COUNT(models); i++)
        if (sb_piece_is(model, models[i].name))
            return models[i].read(in, pre);
    return SB_FAIL(
        in->error, SB_ERR_UNSUPPORTED,
        "the tokenizer model \"%.*s\" is not supported (supported: gpt2, llama, gemma4, bert, t5)",
        SB_PIECE_ARGUMENTS(model));
}
