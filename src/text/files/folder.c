/* The text side of a Hugging Face folder, read as transformers reads it. */
#include "text/files/files.h"

#include "base/alloc.h"
#include "base/model_folder.h"
#include "base/util.h"
#include "text/files/tokenizer_class.h"

#include <stdlib.h>

typedef enum {
    TOKENIZER_CONFIG,
    TOKENS_MAP,
    MODEL_CONFIG,
    GENERATION_CONFIG,
    ADDED_TOKENS,
    FILE_COUNT
} file_id;

static const char *const file_names[FILE_COUNT] = {"tokenizer_config.json",
                                                   "special_tokens_map.json", "config.json",
                                                   "generation_config.json", "added_tokens.json"};

static const char *const standard_names[] = {"bos_token", "eos_token", "unk_token", "pad_token",
                                             "sep_token", "cls_token", "mask_token"};

static const char *const special_groups[] = {"additional_special_tokens", "extra_special_tokens"};

/* What a model's tokenizer class assumes where the files say nothing. */
static const struct {
    const char *model_type_prefix;
    const char *tokens[SB_COUNT(standard_names)];
} default_tokens[] = {
    {"gpt2", {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>"}},
    {"llama", {"<s>", "</s>", "<unk>"}},
    {"mistral", {"<s>", "</s>", "<unk>"}},
    {"qwen", {NULL, "<|endoftext|>", "<|endoftext|>", "<|endoftext|>"}},
    {"gemma", {"<bos>", "<eos>", "<unk>", "<pad>"}},
    {"bert", {NULL, NULL, "[UNK]", "[PAD]", "[SEP]", "[CLS]", "[MASK]"}},
    {"mpnet", {"<s>", "</s>", "[UNK]", "<pad>", "</s>", "<s>", "<mask>"}},
    {"roberta", {"<s>", "</s>", "<unk>", "<pad>", "</s>", "<s>", "<mask>"}},
};

static sb_status name_file(sb_status status, const char *folder, file_id file, sb_error *error) {
    if (status != SB_OK)
        sb_error_prefix(error, "%s/%s", folder, file_names[file]);
    return status;
}

sb_status sb_text_read_optional(const char *folder, const char *file, json_t **out,
                                sb_error *error) {
    char *path;
    SB_TRY(sb_model_folder_find(folder, file, &path, error));
    sb_status status = path ? sb_json_read_file(path, out, error) : SB_OK;
    if (*out && !json_is_object(*out))
        status = SB_FAIL(error, SB_ERR_FORMAT, "%s: expected an object, not %s", path,
                         sb_json_type_name(*out));
    sb_free(path);
    return status;
}

static sb_status explain_missing_tokenizer(const char *folder, sb_error *error) {
    static const char *const sources[] = {"tokenizer.model", "vocab.json"};
    SB_TRY(sb_model_folder_refuse_adapter(folder, error));
    char *path = NULL;
    for (size_t i = 0; !path && i < SB_COUNT(sources); i++)
        SB_TRY(sb_model_folder_find(folder, sources[i], &path, error));
    if (!path)
        SB_TRY(sb_model_folder_require_config(folder, &path, error));
    sb_free(path);
    return SB_FAIL(error, SB_ERR_IO,
                   "%s/tokenizer.json does not exist (save_pretrained in transformers makes it "
                   "from a tokenizer.model or a vocab.json)",
                   folder);
}

/* A class says all that BERT's vocab.txt leaves out. */
static sb_status read_word_list(sb_tokenizer *tokenizer, const char *folder,
                                const sb_tokenizer_class *kind, sb_error *error) {
    char *path = NULL;
    if (kind && kind->model == SB_PIECES_WORDPIECE)
        SB_TRY(sb_model_folder_find(folder, "vocab.txt", &path, error));
    if (!path)
        return explain_missing_tokenizer(folder, error);
    sb_status status = sb_tokenizer_read_word_list(tokenizer, path, error);
    sb_free(path);
    return status;
}

static sb_status read_tokenizer(sb_tokenizer *tokenizer, const char *folder,
                                const sb_tokenizer_class *kind, sb_error *error) {
    char *path;
    SB_TRY(sb_model_folder_find(folder, "tokenizer.json", &path, error));
    if (!path)
        return read_word_list(tokenizer, folder, kind, error);
    /* A class reads the vocabulary in Python. */
    bool exact_scores = kind && kind->model == SB_PIECES_UNIGRAM;
    sb_status status = sb_tokenizer_read_json(tokenizer, path, exact_scores, error);
    sb_free(path);
    return status;
}

typedef struct {
    const char *id; /* in decimal */
    const json_t *token;
} listed_token;

static int compare_listed_tokens(const void *first, const void *second) {
    const listed_token *a = first, *b = second;
    size_t a_digits = strlen(a->id), b_digits = strlen(b->id);
    return a_digits == b_digits ? strcmp(a->id, b->id) : a_digits < b_digits ? -1 : 1;
}

/* added_tokens_decoder may have more tokens than tokenizer.json, or other flags. */
static sb_status read_listed_tokens(sb_tokenizer *tokenizer, json_t *by_id, sb_error *error) {
    listed_token *tokens = sb_alloc(json_object_size(by_id), sizeof *tokens);
    if (!tokens)
        return SB_FAIL_NOMEM(error);
    size_t count = 0;
    const char *id;
    const json_t *token;
    json_object_foreach (by_id, id, token) {
        tokens[count++] = (listed_token){id, token};
    }
    qsort(tokens, count, sizeof *tokens, compare_listed_tokens);
    sb_status status = SB_OK;
    for (size_t i = 0; i < count && status == SB_OK; i++)
        status = sb_tokenizer_read_added_token(tokenizer, tokens[i].token, false, error);
    sb_free(tokens);
    return status;
}

static sb_status read_tokenizer_config(sb_tokenizer *tokenizer, const json_t *config,
                                       sb_error *error) {
    if (json_is_true(sb_json_member(config, "split_special_tokens")))
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "split_special_tokens is not supported");
    tokenizer->frames.cuts_start =
        sb_json_is_text(sb_json_member(config, "truncation_side"), "left");
    return read_listed_tokens(tokenizer, sb_json_member(config, "added_tokens_decoder"), error);
}

/* A piece that a file calls special is matched whole from then on. */
static sb_status make_special(sb_tokenizer *tokenizer, const json_t *token, sb_error *error) {
    sb_string content = sb_piece_of_json(sb_added_token_content(token));
    if (sb_added_tokens_find(&tokenizer->added, content) != SB_NO_TOKEN ||
        sb_tokenizer_find(tokenizer, content) == SB_NO_TOKEN)
        return SB_OK;
    return sb_tokenizer_read_added_token(tokenizer, token, true, error);
}

static bool is_token_name(const char *key) {
    const char *suffix = strrchr(key, '_');
    return suffix && strcmp(suffix, "_token") == 0;
}

/* A name that already has a token keeps it. */
static sb_status read_named_tokens(sb_text *text, json_t *object, sb_error *error) {
    const char *name;
    const json_t *token;
    json_object_foreach (object, name, token) {
        json_t *content = sb_added_token_content(token);
        if (!content || !is_token_name(name) || json_object_get(text->special_tokens, name))
            continue;
        if (json_object_set(text->special_tokens, name, content) != 0)
            return SB_FAIL_NOMEM(error);
        SB_TRY(make_special(&text->tokenizer, token, error));
    }
    return SB_OK;
}

static sb_status read_special_tokens(sb_text *text, json_t *file, sb_error *error) {
    SB_TRY(read_named_tokens(text, file, error));
    for (size_t i = 0; i < SB_COUNT(special_groups); i++) {
        json_t *group = sb_json_member(file, special_groups[i]); /* an object or an array */
        SB_TRY(read_named_tokens(text, group, error));
        for (size_t j = 0; j < json_array_size(group); j++)
            SB_TRY(make_special(&text->tokenizer, json_array_get(group, j), error));
    }
    return SB_OK;
}

typedef struct {
    sb_token id;
    sb_string content;
} numbered_token;

static int compare_numbered_tokens(const void *first, const void *second) {
    const numbered_token *a = first, *b = second;
    return a->id == b->id ? strcmp(a->content.bytes, b->content.bytes) : a->id < b->id ? -1 : 1;
}

static void note_special(json_t *specials, const json_t *token, bool *failed) {
    const char *content = json_string_value(sb_added_token_content(token));
    *failed |= content && json_object_set_new_nocheck(specials, content, json_true()) != 0;
}

/* An object with a key for each token that added_tokens.json makes special, or NULL. */
static json_t *list_special_tokens(json_t *const *files) {
    json_t *specials = json_object();
    bool failed = !specials;
    for (file_id file = TOKENIZER_CONFIG; file <= TOKENS_MAP; file++) {
        for (size_t i = 0; i < SB_COUNT(standard_names); i++)
            note_special(specials, sb_json_member(files[file], standard_names[i]), &failed);
        for (size_t i = 0; i < SB_COUNT(special_groups); i++) {
            const json_t *group = sb_json_member(files[file], special_groups[i]);
            for (size_t j = 0; j < json_array_size(group); j++)
                note_special(specials, json_array_get(group, j), &failed);
        }
    }
    if (failed)
        json_decref(specials);
    return failed ? NULL : specials;
}

/* tokenizer.json wins, both for a token that it has and for an id that it has given away. */
static sb_status add_numbered_tokens(sb_tokenizer *tokenizer, const numbered_token *tokens,
                                     size_t count, const json_t *specials, sb_error *error) {
    sb_added_tokens *added = &tokenizer->added;
    sb_token first_free = SB_MAX((sb_token)tokenizer->pieces.filled, added->id_limit);
    for (size_t i = 0; i < count; i++) {
        sb_string content = tokens[i].content;
        sb_token id = sb_tokenizer_find(tokenizer, content);
        if (sb_added_tokens_find(added, content) != SB_NO_TOKEN ||
            (id == SB_NO_TOKEN && tokens[i].id < first_free))
            continue;
        if (id == SB_NO_TOKEN)
            id = SB_MAX(first_free, added->id_limit);
        bool special = json_object_get(specials, content.bytes);
        SB_TRY(sb_added_tokens_add(added, content, id,
                                   special ? SB_ADDED_SPECIAL : SB_ADDED_NORMALIZED, error));
    }
    return SB_OK;
}

/* added_tokens.json is an object of ids by content. */
static sb_status read_numbered_tokens(sb_tokenizer *tokenizer, json_t *const *files,
                                      sb_error *error) {
    numbered_token *tokens = sb_alloc(json_object_size(files[ADDED_TOKENS]), sizeof *tokens);
    json_t *specials = list_special_tokens(files);
    sb_status status = tokens && specials ? SB_OK : SB_FAIL_NOMEM(error);
    size_t count = 0;
    const char *content;
    const json_t *id;
    json_object_foreach (files[ADDED_TOKENS], content, id) {
        if (status == SB_OK && !json_is_integer(id))
            status = SB_FAIL(error, SB_ERR_FORMAT, "an id must be an integer, not %s",
                             sb_json_type_name(id));
        if (status == SB_OK)
            tokens[count++] = (numbered_token){sb_token_of_json(id), {content, strlen(content)}};
    }
    if (status == SB_OK) {
        qsort(tokens, count, sizeof *tokens, compare_numbered_tokens);
        status = add_numbered_tokens(tokenizer, tokens, count, specials, error);
    }
    json_decref(specials);
    sb_free(tokens);
    return status;
}

/* These two are from before added_tokens_decoder: they win over a config that lacks it, and are
 * stale beside one that has it. */
static sb_status read_older_files(sb_text *text, const char *folder, json_t **files,
                                  sb_error *error) {
    SB_TRY(sb_text_read_optional(folder, file_names[ADDED_TOKENS], &files[ADDED_TOKENS], error));
    if (files[ADDED_TOKENS])
        SB_TRY(name_file(read_numbered_tokens(&text->tokenizer, files, error), folder, ADDED_TOKENS,
                         error));
    return name_file(read_special_tokens(text, files[TOKENS_MAP], error), folder, TOKENS_MAP,
                     error);
}

static const char *default_token(const char *model_type, size_t name_index) {
    for (size_t i = 0; i < SB_COUNT(default_tokens); i++) {
        const char *prefix = default_tokens[i].model_type_prefix;
        if (strncmp(model_type, prefix, strlen(prefix)) == 0)
            return default_tokens[i].tokens[name_index];
    }
    return NULL;
}

/* A name that tokenizer_config.json sets to null gets no default. */
static sb_status add_default_tokens(sb_text *text, json_t *const *files,
                                    const sb_tokenizer_class *kind, sb_error *error) {
    bool by_class = kind && kind->default_tokens;
    const char *model_type =
        by_class ? kind->default_tokens
                 : sb_piece_of_json(sb_json_member(files[MODEL_CONFIG], "model_type")).bytes;
    for (size_t i = 0; i < SB_COUNT(standard_names); i++) {
        const char *name = standard_names[i], *token = default_token(model_type, i);
        if (!token || json_object_get(text->special_tokens, name) ||
            json_object_get(files[TOKENIZER_CONFIG], name))
            continue;
        sb_string content = {token, strlen(token)};
        sb_token id = by_class ? sb_tokenizer_find(&text->tokenizer, content)
                               : sb_added_tokens_find(&text->tokenizer.added, content);
        if (id == SB_NO_TOKEN)
            continue;
        if (json_object_set_new(text->special_tokens, name, json_string(token)) != 0)
            return SB_FAIL_NOMEM(error);
        SB_TRY(make_special(&text->tokenizer, json_object_get(text->special_tokens, name), error));
    }
    return SB_OK;
}

sb_status sb_text_read_end_tokens(sb_text *text, const json_t *config, sb_error *error) {
    const json_t *ids = sb_json_member(config, "eos_token_id");
    size_t count = json_is_array(ids) ? json_array_size(ids) : ids != NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *id = json_is_array(ids) ? json_array_get(ids, i) : ids;
        if (!json_is_integer(id))
            return SB_FAIL(error, SB_ERR_FORMAT, "eos_token_id must hold integers, not %s",
                           sb_json_type_name(id));
        sb_token_list_add(&text->end_tokens, sb_token_of_json(id));
    }
    return SB_OK;
}

static sb_status read_all_end_tokens(sb_text *text, const char *folder, json_t *const *files,
                                     sb_error *error) {
    for (file_id file = MODEL_CONFIG; file <= GENERATION_CONFIG; file++) {
        const json_t *nested = sb_json_member(files[file], "text_config");
        SB_TRY(name_file(sb_text_read_end_tokens(text, files[file], error), folder, file, error));
        SB_TRY(name_file(sb_text_read_end_tokens(text, nested, error), folder, file, error));
    }
    sb_string eos = sb_piece_of_json(json_object_get(text->special_tokens, "eos_token"));
    sb_token_list_add(&text->end_tokens, sb_tokenizer_find(&text->tokenizer, eos));
    return SB_OK;
}

static sb_status read_files(sb_text *text, const char *folder, json_t **files, sb_error *error) {
    for (file_id file = 0; file < ADDED_TOKENS; file++)
        SB_TRY(sb_text_read_optional(folder, file_names[file], &files[file], error));
    json_t *config = files[TOKENIZER_CONFIG];
    const sb_tokenizer_class *kind = sb_tokenizer_class_find(config, files[MODEL_CONFIG]);
    SB_TRY(read_tokenizer(&text->tokenizer, folder, kind, error));
    if (kind && !sb_tokenizer_class_fits(kind, &text->tokenizer))
        kind = NULL;
    SB_TRY(name_file(read_tokenizer_config(&text->tokenizer, config, error), folder,
                     TOKENIZER_CONFIG, error));
    if (!sb_json_member(config, "added_tokens_decoder"))
        SB_TRY(read_older_files(text, folder, files, error));
    SB_TRY(name_file(read_special_tokens(text, config, error), folder, TOKENIZER_CONFIG, error));
    SB_TRY(add_default_tokens(text, files, kind, error));
    sb_class_setting setting = {&text->tokenizer, config, text->special_tokens, error};
    if (kind)
        SB_TRY(name_file(kind->apply(&setting), folder, TOKENIZER_CONFIG, error));
    SB_TRY(read_all_end_tokens(text, folder, files, error));
    return sb_chat_templates_load(&text->templates, folder, config, error);
}

sb_status sb_text_read_folder(sb_text *text, const char *folder, sb_error *error) {
    json_t *files[FILE_COUNT] = {0};
    sb_status status = read_files(text, folder, files, error);
    for (file_id file = 0; file < FILE_COUNT; file++)
        json_decref(files[file]);
    return status;
}
