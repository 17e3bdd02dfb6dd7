/* The text side of a GGUF file: the roles of its tokens, and its templates. */
#include "text/files/gguf_reader.h"

#include "base/utf8.h"
#include "base/util.h"
#include "text/markers.h"

#define KEY SB_TOKENIZER_KEY

typedef sb_gguf_reader reader;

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

/* BERT's frame is fixed, and older files have a key of their own for its first token. */
static sb_status read_bert_frames(reader *in) {
    SB_TRY(read_id(in, KEY("cls_token_id"), &in->bos));
    SB_TRY(read_named_token(in, KEY("bos_token_id"), "cls_token", &in->bos));
    SB_TRY(read_named_token(in, KEY("seperator_token_id"), "sep_token", &in->separator));
    if (in->bos == SB_NO_TOKEN || in->separator == SB_NO_TOKEN)
        return SB_FAIL(in->error, SB_ERR_FORMAT,
                       "there is no " KEY("bos_token_id") " or no " KEY("seperator_token_id"));
    sb_frames_set(&in->text->tokenizer.frames, SB_BERT_FRAMES(in->bos, in->separator));
    return SB_OK;
}

static sb_status read_frames(reader *in) {
    bool adds_eos = false;
    SB_TRY(read_named_token(in, KEY("bos_token_id"), "bos_token", &in->bos));
    SB_TRY(read_named_token(in, KEY("eos_token_id"), "eos_token", &in->eos));
    SB_TRY(read_id(in, KEY("seperator_token_id"), &in->separator));
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("add_bos_token"), &in->adds_bos, in->error));
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("add_eos_token"), &adds_eos, in->error));
    SB_TRY(sb_gguf_get_bool(in->gguf, KEY("add_sep_token"), &in->adds_separator, in->error));
    in->adds_separator &= !(in->has_one_separator && adds_eos);
    sb_token_list_add(&in->text->end_tokens, in->eos);
    in->text->chats_start_with_bos = (in->adds_bos || in->needs_bos) && in->bos != SB_NO_TOKEN;
    sb_frame_style style = {.open = in->text->chats_start_with_bos ? in->bos : SB_NO_TOKEN,
                            .close = adds_eos ? in->eos : SB_NO_TOKEN,
                            .between = in->adds_separator ? in->separator : SB_NO_TOKEN};
    sb_frames_set(&in->text->tokenizer.frames, style);
    return SB_OK;
}

static sb_status read_special_tokens(reader *in) {
    sb_tokenizer *tokenizer = &in->text->tokenizer;
    sb_token padding = SB_NO_TOKEN;
    SB_TRY(read_named_token(in, KEY("unknown_token_id"), "unk_token", &in->unknown));
    SB_TRY(read_named_token(in, KEY("padding_token_id"), "pad_token", &padding));
    tokenizer->wordpiece.unknown = tokenizer->unigram.unknown = in->unknown;
    return tokenizer->model == SB_PIECES_WORDPIECE ? read_bert_frames(in) : read_frames(in);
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
    if (id != SB_NO_TOKEN && sb_gguf_token_type(in, (size_t)id) == SB_GGUF_CONTROL)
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
    SB_TRY(sb_gguf_refuse_adapter(in->gguf, in->error));
    SB_TRY(sb_gguf_read_vocabulary(in));
    SB_TRY(read_special_tokens(in));
    if (in->text->tokenizer.model == SB_PIECES_BPE) /* the others are encoders' */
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
