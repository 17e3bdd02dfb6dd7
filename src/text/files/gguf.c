/* The text side of a GGUF file. It stores no steps: they follow from `model` and `pre`. */
#include "text/files/files.h"

#include "base/utf8.h"
#include "base/util.h"
#include "format/gguf.h"
#include "text/markers.h"

#define KEY(name) "tokenizer.ggml." name

enum { NORMAL = 1, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE };

/* The file has no list of end tokens, so llama.cpp goes by these names, whatever a token's type. */
static const char *const end_token_names[] = {
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|endoftext|>",
    "<|end|>",
    "<|return|>",
    "<|call|>",
    "<|flush|>",
    "<|calls|>",
    "<end_of_turn>",
    "<end_of_utterance>",
    "<turn|>",
    "<eos>",
    "<EOT>",
    "_<EOT>",
    "[EOT]",
    "[EOS]",
    "<｜end▁of▁sentence｜>",
    /* In fill-in-the-middle, padding and what starts another file or repository. */
    "<|fim_pad|>",
    "<fim-pad>",
    "<fim_pad>",
    "<PAD>",
    "[PAD]",
    "<|fim_repo|>",
    "<|repo_name|>",
    "<fim-repo>",
    "<REPO>",
    "<reponame>",
    "<|file_sep|>",
};

/* The other fill-in markers are control tokens too, but end nothing. */
static const char *const fill_in_names[] = {
    "<|fim_prefix|>",  "<|fim_suffix|>",  "<|fim_middle|>",  "<fim-prefix>", "<fim-suffix>",
    "<fim-middle>",    "<fim_prefix>",    "<fim_suffix>",    "<fim_middle>", "<｜fim▁begin｜>",
    "<｜fim▁hole｜>",  "<｜fim▁end｜>",   "<PRE>",           "<SUF>",        "<MID>",
    "<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>", "<|prefix|>",   "<|suffix|>",
    "<|middle|>",
};

/* The steps that a byte-level vocabulary implies by tokenizer.ggml.pre. */
typedef struct {
    const char *names; /* each followed by a space */
    sb_pattern pattern;
    bool splits_digits, nfc, ignore_merges, adds_bos;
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
};

static bool has_name(const gguf_family *family, sb_string name) {
    for (const char *at = family->names, *end; *at; at = end + 1) {
        end = strchr(at, ' ');
        if (sb_strings_equal(name, sb_piece_between(at, end)))
            return true;
    }
    return false;
}

static sb_status find_family(sb_string name, const gguf_family **out, sb_error *error) {
    for (*out = families; *out < families + SB_COUNT(families); ++*out)
        if (has_name(*out, name))
            return SB_OK;
    return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                   "the pre-tokenizer \"%.*s\" is not supported (supported: gpt-2, smollm, "
                   "llama-bpe, qwen2, tekken, and other names for their patterns)",
                   SB_PIECE_ARGUMENTS(name));
}

typedef struct {
    sb_text *text;
    const sb_gguf *gguf;
    const sb_gguf_value *tokens, *types;
    bool adds_bos;
    sb_error *error;
} reader;

static int64_t type_of(const reader *in, size_t id) {
    return in->types ? sb_gguf_integer_at(in->types, id) : NORMAL;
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

static sb_status add_token(reader *in, sb_token id, int64_t type) {
    sb_tokenizer *tokenizer = &in->text->tokenizer;
    sb_string piece = sb_gguf_string_at(in->tokens, (size_t)id);
    if (type < NORMAL || type > BYTE)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "token %d has the unknown type %lld", id,
                       (long long)type);
    if (type == UNUSED)
        return sb_piece_table_set(&in->text->unused_tokens, id, piece, in->error);
    if (type != NORMAL && type != BYTE)
        SB_TRY(sb_added_tokens_add(&tokenizer->added, piece, id,
                                   type == USER_DEFINED ? 0 : SB_ADDED_SPECIAL, in->error));
    /* Added tokens are pieces too, since a merge may name one. */
    return sb_piece_table_set(&tokenizer->bpe.pieces, id, piece, in->error);
}

static sb_status read_tokens(reader *in) {
    SB_TRY(require_array(in, KEY("tokens"), SB_GGUF_STRING, &in->tokens));
    SB_TRY(sb_gguf_get_array(in->gguf, KEY("token_type"), SB_GGUF_INTEGER, &in->types, in->error));
    SB_TRY(require_one_per_token(in, in->types));
    if (in->tokens->count > SB_TOKEN_ID_LIMIT)
        return SB_FAIL(in->error, SB_ERR_LIMIT, "there are more than %d tokens", SB_TOKEN_ID_LIMIT);
    for (size_t id = 0; id < in->tokens->count; id++)
        SB_TRY(add_token(in, (sb_token)id, type_of(in, id)));
    in->text->tokenizer.decoder.literal_added_tokens = true;
    return SB_OK;
}

static sb_status read_byte_level(reader *in, sb_string pre) {
    sb_tokenizer *tokenizer = &in->text->tokenizer;
    const gguf_family *family;
    bool adds_space = false;
    SB_TRY(find_family(pre, &family, in->error));
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("add_space_prefix"), &adds_space, in->error));
    if (adds_space)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED,
                       "add_space_prefix is not supported for the tokenizer model \"gpt2\"");
    sb_normalizer_step nfc = {.kind = SB_NORMALIZE_NFC};
    sb_split_step digits = {.kind = SB_SPLIT_DIGITS, .delimiter = SB_DELIMITER_ISOLATED};
    sb_split_step words = {.kind = SB_SPLIT_PATTERN, .pattern = family->pattern};
    if (family->nfc)
        SB_TRY(sb_normalizer_add(&tokenizer->normalizer, nfc, in->error));
    if (family->splits_digits)
        SB_TRY(sb_pretokenizer_add(&tokenizer->pretokenizer, digits, in->error));
    SB_TRY(sb_pretokenizer_add(&tokenizer->pretokenizer, words, in->error));
    tokenizer->bpe.byte_level = tokenizer->decoder.byte_level = true;
    tokenizer->bpe.ignore_merges = family->ignore_merges;
    in->adds_bos = family->adds_bos;

    const sb_gguf_value *merges;
    SB_TRY(read_tokens(in));
    SB_TRY(require_array(in, KEY("merges"), SB_GGUF_STRING, &merges));
    for (size_t i = 0; i < merges->count; i++)
        SB_TRY(sb_bpe_add_merge_line(&tokenizer->bpe, sb_gguf_string_at(merges, i), in->error));
    return SB_OK;
}

static sb_status read_sentencepiece_steps(reader *in) {
    sb_tokenizer *tokenizer = &in->text->tokenizer;
    const sb_literal space = SB_LITERAL(" "), mark = SB_LITERAL(SB_SPACE_MARK);
    sb_normalizer_step prepend = {.kind = SB_NORMALIZE_PREPEND, .to = mark};
    sb_normalizer_step replace = {.kind = SB_NORMALIZE_REPLACE, .from = space, .to = mark};
    bool adds_space = true;
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("add_space_prefix"), &adds_space, in->error));
    if (adds_space) {
        SB_TRY(sb_normalizer_add(&tokenizer->normalizer, prepend, in->error));
        tokenizer->decoder.strip = space;
        tokenizer->decoder.strip_count = 1;
    }
    tokenizer->bpe.byte_fallback = tokenizer->decoder.byte_fallback = true;
    tokenizer->decoder.from = mark;
    tokenizer->decoder.to = space;
    return sb_normalizer_add(&tokenizer->normalizer, replace, in->error);
}

static sb_status read_sentencepiece(reader *in, sb_string pre) {
    sb_bpe *bpe = &in->text->tokenizer.bpe;
    if (!sb_piece_is(pre, "default"))
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED,
                       "the pre-tokenizer \"%.*s\" is not supported for the tokenizer model "
                       "\"llama\" (supported: default)",
                       SB_PIECE_ARGUMENTS(pre));
    const sb_gguf_value *scores;
    SB_TRY(read_sentencepiece_steps(in));
    SB_TRY(read_tokens(in));
    SB_TRY(require_array(in, KEY("scores"), SB_GGUF_REAL, &scores));
    SB_TRY(require_one_per_token(in, scores));
    for (size_t id = 0; id < scores->count; id++) {
        if (type_of(in, id) == NORMAL)
            SB_TRY(sb_bpe_add_scored_merges(bpe, (sb_token)id, sb_gguf_real_at(scores, id),
                                            in->error));
        if (type_of(in, id) == UNKNOWN && !bpe->has_unknown) {
            bpe->has_unknown = bpe->fuse_unknown = true;
            bpe->unknown = (sb_token)id;
        }
    }
    in->adds_bos = true;
    return SB_OK;
}

/* An id outside the vocabulary means that there is no such token: writers use -1 and 2^32 - 1. */
static sb_status read_id(reader *in, const char *key, sb_token *id) {
    int64_t value = *id;
    SB_TRY(sb_gguf_get_integer(in->gguf, key, &value, in->error));
    *id = value >= 0 && (uint64_t)value < in->tokens->count ? (sb_token)value : SB_NO_TOKEN;
    return SB_OK;
}

static sb_status read_named_token(reader *in, const char *key, const char *name, sb_token *id) {
    SB_TRY(read_id(in, key, id));
    if (*id == SB_NO_TOKEN)
        return SB_OK;
    sb_string token = sb_gguf_string_at(in->tokens, (size_t)*id);
    if (sb_utf8_valid_prefix(token.bytes, token.length) < token.length)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "token %d is not UTF-8", *id);
    json_t *content = json_stringn(token.bytes, token.length);
    return json_object_set_new(in->text->special_tokens, name, content) == 0
               ? SB_OK
               : SB_FAIL_NOMEM(in->error);
}

static sb_status read_special_tokens(reader *in, bool is_sentencepiece) {
    sb_tokenizer *tokenizer = &in->text->tokenizer;
    sb_token unknown = SB_NO_TOKEN, bos = SB_NO_TOKEN, eos = SB_NO_TOKEN, padding = SB_NO_TOKEN;
    if (is_sentencepiece) {
        unknown = 0;
        bos = 1;
        eos = 2;
    }
    SB_TRY(read_named_token(in, KEY("unknown_token_id"), "unk_token", &unknown));
    SB_TRY(read_named_token(in, KEY("bos_token_id"), "bos_token", &bos));
    SB_TRY(read_named_token(in, KEY("eos_token_id"), "eos_token", &eos));
    SB_TRY(read_named_token(in, KEY("padding_token_id"), "pad_token", &padding));
    sb_token_list_add(&in->text->end_tokens, eos);

    bool adds_eos = false;
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("add_bos_token"), &in->adds_bos, in->error));
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("add_eos_token"), &adds_eos, in->error));
    in->text->chats_start_with_bos = in->adds_bos && bos != SB_NO_TOKEN;
    if (in->text->chats_start_with_bos)
        sb_token_list_add(&tokenizer->before, bos);
    if (adds_eos && eos != SB_NO_TOKEN)
        sb_token_list_add(&tokenizer->after, eos);
    return SB_OK;
}

static sb_status make_control(reader *in, const char *name, sb_token *id) {
    return sb_text_make_control(in->text, sb_string_of(name), id, in->error);
}

static sb_status read_more_end_tokens(reader *in) {
    static const char *const keys[] = {KEY("eot_token_id"), KEY("eom_token_id"),
                                       KEY("fim_pad_token_id"), KEY("fim_rep_token_id"),
                                       KEY("fim_sep_token_id")};
    sb_token_list *ends = &in->text->end_tokens;
    sb_token id;
    for (size_t i = 0; i < SB_COUNT(keys); i++) {
        id = SB_NO_TOKEN;
        SB_TRY(read_id(in, keys[i], &id));
        sb_token_list_add(ends, id);
    }
    for (size_t i = 0; i < SB_COUNT(end_token_names); i++) {
        SB_TRY(make_control(in, end_token_names[i], &id));
        sb_token_list_add(ends, id);
    }
    for (size_t i = 0; i < SB_COUNT(fill_in_names); i++)
        SB_TRY(make_control(in, fill_in_names[i], &id));

    /* Here the type does count: in Qwen2 and Gemma this is HTML. */
    id = sb_added_tokens_find(&in->text->tokenizer.added, (sb_string){"</s>", 4});
    if (id != SB_NO_TOKEN && type_of(in, (size_t)id) == CONTROL)
        sb_token_list_add(ends, id);
    return SB_OK;
}

static bool mentions(sb_string name, const char *word) {
    for (size_t at = 0, length = strlen(word); at + length <= name.length; at++) {
        size_t same = 0;
        while (same < length && (name.bytes[at + same] | 0x20) == word[same])
            same++;
        if (same == length)
            return true;
    }
    return false;
}

/* The file has no place for a token's flags, so llama.cpp knows Phi-3's by the model's name. */
static sb_status read_phi3_flags(reader *in) {
    sb_string name = {0};
    SB_TRY(sb_gguf_get_string(in->gguf, "general.name", &name, in->error));
    if (!mentions(name, "phi-3") && !mentions(name, "phi3"))
        return SB_OK;
    sb_added_tokens *added = &in->text->tokenizer.added;
    for (size_t i = 0; i < added->count; i++) {
        sb_string token = sb_gguf_string_at(in->tokens, (size_t)added->items[i].id);
        if (!sb_piece_is(token, "<unk>") && !sb_piece_is(token, "<s>") &&
            !sb_piece_is(token, "<|endoftext|>"))
            added->items[i].flags |= SB_ADDED_RIGHT_STRIP;
    }
    return SB_OK;
}

static sb_status read_template(reader *in, const char *key, const char *name) {
    sb_string source = {0};
    SB_TRY(sb_gguf_get_string(in->gguf, key, &source, in->error));
    if (!source.bytes)
        return SB_OK;
    return sb_chat_templates_set(&in->text->templates, name, source.bytes, source.length,
                                 in->error);
}

static sb_status read_metadata(reader *in) {
    sb_string model = {0}, pre = {"default", 7};
    SB_TRY(sb_gguf_refuse_adapter(in->gguf, in->error));
    SB_TRY(sb_gguf_get_string(in->gguf, KEY("model"), &model, in->error));
    SB_TRY(sb_gguf_get_string(in->gguf, KEY("pre"), &pre, in->error));
    if (!model.bytes)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "there is no tokenizer (no " KEY("model") ")");
    bool is_sentencepiece = sb_piece_is(model, "llama");
    if (!is_sentencepiece && !sb_piece_is(model, "gpt2"))
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED,
                       "the tokenizer model \"%.*s\" is not supported (supported: gpt2, llama)",
                       SB_PIECE_ARGUMENTS(model));
    bool removes_spaces = false;
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("remove_extra_whitespaces"), &removes_spaces, in->error));
    if (removes_spaces)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "remove_extra_whitespaces is not supported");

    SB_TRY(is_sentencepiece ? read_sentencepiece(in, pre) : read_byte_level(in, pre));
    SB_TRY(read_special_tokens(in, is_sentencepiece));
    SB_TRY(read_more_end_tokens(in));
    SB_TRY(read_phi3_flags(in));
    SB_TRY(read_template(in, "tokenizer.chat_template", "default"));
    return read_template(in, "tokenizer.chat_template.tool_use", "tool_use");
}

sb_status sb_text_read_gguf(sb_text *text, const char *path, sb_error *error) {
    sb_gguf *gguf;
    SB_TRY(sb_gguf_open(path, &gguf, error));
    sb_status status = read_metadata(&(reader){.text = text, .gguf = gguf, .error = error});
    sb_gguf_free(gguf);
    return sb_error_in(path, status, error);
}
