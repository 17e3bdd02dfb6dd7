#include "text/encoder_inputs.h"

#include "base/alloc.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "base/util.h"
#include "model/encoder.h"
#include "model/prompts.h"
#include "text/files/files.h"
#include "text/prompt.h"

typedef struct {
    const sb_encoder_config *encoder;
    const sb_prompts *prompts;
    const sb_text *text;
    size_t text_count;
    const char *prompt; /* "" for none */
    sb_input_rules rules;
    sb_error *error;
} encoding;

static sb_status choose_prompt(encoding *self, const sb_input_options *options) {
    const sb_prompts *prompts = self->prompts;
    const char *name = options->prompt_name ? options->prompt_name : prompts->default_name;
    const sb_named_prompt *found = name ? sb_prompts_find(prompts, name) : NULL;
    self->prompt = options->prompt ? options->prompt : found ? found->text : "";
    if (found || !name)
        return SB_OK;
    sb_buffer names = {0};
    for (size_t i = 0; i < prompts->count; i++)
        sb_buffer_printf(&names, "%s%s", i ? ", " : "", prompts->items[i].name);
    sb_error_set(self->error, SB_ERR_ARGUMENT, "the model has no prompt named \"%.64s\"; it has %s",
                 name, prompts->count ? sb_buffer_text(&names) : "none");
    sb_buffer_free(&names);
    return SB_ERR_ARGUMENT;
}

/* What the prompt alone would be, less a control token at its end. */
static sb_status count_prompt_tokens(const encoding *self, size_t *count) {
    sb_string prompt = sb_string_of(self->prompt);
    sb_input_rules rules = {.limit = SIZE_MAX, .lowercase = self->rules.lowercase};
    sb_text_input alone;
    SB_TRY(sb_text_encode_input(self->text, &prompt, 1, &rules, &alone, self->error));
    *count = alone.count;
    if (alone.count &&
        self->text->vocabulary.flags[alone.tokens[alone.count - 1]] & SB_TOKEN_SPECIAL)
        --*count;
    sb_text_input_free(&alone);
    return SB_OK;
}

static sb_status encode_plain(const encoding *self, const sb_string *texts, sb_text_input *input) {
    if (!*self->prompt)
        return sb_text_encode_input(self->text, texts, self->text_count, &self->rules, input,
                                    self->error);
    size_t unpooled = 0;
    if (self->encoder->head.skips_prompt)
        SB_TRY(count_prompt_tokens(self, &unpooled));
    sb_buffer first = {0};
    sb_buffer_append_text(&first, self->prompt);
    sb_buffer_append(&first, texts[0].bytes, texts[0].length);
    sb_string prompted[2] = {sb_string_of_buffer(&first), texts[self->text_count - 1]};
    sb_status status = first.failed ? SB_FAIL_NOMEM(self->error)
                                    : sb_text_encode_input(self->text, prompted, self->text_count,
                                                           &self->rules, input, self->error);
    sb_buffer_free(&first);
    input->unpooled_count = unpooled;
    return status;
}

static sb_status fill_pair_template(sb_string template, const sb_string *texts, sb_rendering *out,
                                    sb_error *error) {
    const sb_string marks[] = {sb_string_of("{query}"), sb_string_of("{document}")};
    sb_spans *spans = &out->spans;
    while (template.length) {
        size_t which = 0, start = out->text.length;
        while (which < 2 && !sb_string_starts_with(template, marks[which]))
            which++;
        size_t taken = which < 2 ? marks[which].length : 1;
        sb_string piece = which < 2 ? texts[which] : (sb_string){template.bytes, 1};
        sb_buffer_append(&out->text, piece.bytes, piece.length);
        template = (sb_string){template.bytes + taken, template.length - taken};
        if (which == 2 || !piece.length)
            continue;
        if (!SB_RESERVE(spans->items, spans->capacity, spans->count + 1))
            return SB_FAIL_NOMEM(error);
        spans->items[spans->count++] = (sb_span){start, start + piece.length, .literal = true};
    }
    return out->text.failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

/* With `literals`, the content's address is added to them. False means no memory. */
static bool add_message(const encoding *self, json_t *messages, const char *role, sb_string text,
                        sb_spans *literals) {
    json_t *string = json_stringn_nocheck(text.length ? text.bytes : "", text.length);
    uintptr_t start = (uintptr_t)json_string_value(string);
    if (literals && text.length)
        literals->items[literals->count++] = (sb_span){start, start + text.length, .literal = true};
    json_t *content = self->encoder->form == SB_FORM_MESSAGE_PARTS
                          ? json_pack("[{s:s, s:o}]", "type", "text", "text", string)
                          : string;
    json_t *message = json_pack("{s:s, s:o}", "role", role, "content", content);
    return json_array_append_new(messages, message) == 0;
}

/* The roles are those of sentence-transformers. */
static sb_status render_messages(const encoding *self, const sb_string *texts, sb_rendering *out) {
    json_t *variables = json_pack("{s:b, s:[]}", "add_generation_prompt",
                                  self->encoder->adds_generation_prompt, "messages");
    json_t *messages = json_object_get(variables, "messages");
    sb_span items[2];
    sb_spans literals = {items, 0, SB_COUNT(items)};
    bool is_pair = self->text_count == 2;
    bool made = (!*self->prompt ||
                 add_message(self, messages, "system", sb_string_of(self->prompt), NULL)) &&
                add_message(self, messages, is_pair ? "query" : "user", texts[0], &literals) &&
                (!is_pair || add_message(self, messages, "document", texts[1], &literals));
    if (literals.count == 2 && items[1].start < items[0].start) {
        sb_span later = items[0];
        items[0] = items[1];
        items[1] = later;
    }
    sb_status status =
        made ? sb_text_render_spans(self->text, variables, NULL, literals, out, self->error)
             : SB_FAIL_NOMEM(self->error);
    json_decref(variables);
    return status;
}

/* As in a chat, the texts stay text: a document cannot end its turn and give its own verdict. */
static sb_status tokens_in_template(const encoding *self, const sb_string *texts,
                                    sb_token_list *tokens) {
    const char *pair_template = self->prompts->pair_template;
    sb_rendering filled = {0};
    sb_status status =
        pair_template ? fill_pair_template(sb_string_of(pair_template), texts, &filled, self->error)
                      : render_messages(self, texts, &filled);
    sb_prompt_rules rules = {.spans = filled.spans, .limit = SIZE_MAX};
    if (status == SB_OK)
        status = sb_text_encode_prompt(self->text, filled.text.bytes, filled.text.length, &rules,
                                       &tokens->items, &tokens->count, self->error);
    sb_rendering_free(&filled);
    return status;
}

/* Changing one text shows whether the template writes it, and how many tokens follow it. */
static sb_status count_tokens_after(const encoding *self, size_t which, size_t *count) {
    sb_string texts[2] = {sb_string_of("0"), sb_string_of("0")};
    sb_token_list a = {0}, b = {0};
    sb_status status = tokens_in_template(self, texts, &a);
    texts[which] = sb_string_of("1 2 3 4");
    if (status == SB_OK)
        status = tokens_in_template(self, texts, &b);
    size_t same = 0;
    while (same < SB_MIN(a.count, b.count) &&
           a.items[a.count - 1 - same] == b.items[b.count - 1 - same])
        same++;
    *count = SB_MIN(*count, same);
    sb_free(a.items);
    sb_free(b.items);
    if (status == SB_OK && same == b.count)
        return SB_FAIL(self->error, SB_ERR_UNSUPPORTED,
                       "the model's template would leave out the %s",
                       self->text_count == 1 ? "text"
                       : which               ? "document"
                                             : "query");
    return status;
}

/* Otherwise a cut would leave nothing of any text, and all would get the same result. */
static sb_status check_room_for_last_text(const encoding *self, const sb_string *texts) {
    sb_string others[2] = {texts[0]};
    others[self->text_count - 1] = sb_string_of("0");
    sb_token_list tokens = {0};
    SB_TRY(tokens_in_template(self, others, &tokens));
    sb_free(tokens.items);
    if (tokens.count <= self->rules.limit)
        return SB_OK;
    bool is_pair = self->text_count == 2;
    return SB_FAIL(self->error, SB_ERR_LIMIT,
                   "the %s and the model's template leave none of the %zu tokens for the %s; "
                   "shorten the %s",
                   is_pair ? "query" : "prompt", self->rules.limit, is_pair ? "document" : "text",
                   is_pair ? "query" : "prompt");
}

/* A cut takes the end of the last text, and keeps what the template has after it. */
static sb_status encode_in_template(const encoding *self, const sb_string *texts,
                                    sb_text_input *input) {
    size_t ending = SIZE_MAX, limit = self->rules.limit;
    for (size_t i = 0; i < self->text_count; i++)
        SB_TRY(count_tokens_after(self, i, &ending));
    sb_token_list all = {0};
    SB_TRY(tokens_in_template(self, texts, &all));
    *input = (sb_text_input){
        .tokens = all.items, .count = SB_MIN(all.count, limit), .whole_count = all.count};
    if (all.count <= limit)
        return SB_OK;
    sb_status status =
        self->rules.truncate && ending < limit
            ? check_room_for_last_text(self, texts)
            : SB_FAIL(self->error, SB_ERR_LIMIT, "the input has %zu tokens, and the limit is %zu",
                      all.count, limit);
    if (status != SB_OK) {
        sb_text_input_free(input);
        return status;
    }
    memmove(all.items + limit - ending, all.items + all.count - ending, ending * sizeof *all.items);
    return SB_OK;
}

static sb_status check_texts(const encoding *self, const sb_string *texts) {
    static const char *const takes[] = {
        [SB_MODEL_GENERATOR] = "generates text, and is neither an embedder nor a reranker",
        [SB_MODEL_EMBEDDER] = "is an embedder, which takes one text at a time",
        [SB_MODEL_RERANKER] = "is a reranker, which takes a query and a document",
    };
    sb_model_kind kind = self->encoder->kind;
    if (kind == SB_MODEL_GENERATOR || self->text_count != (kind == SB_MODEL_RERANKER ? 2 : 1))
        return SB_FAIL(self->error, SB_ERR_UNSUPPORTED, "this model %s", takes[kind]);
    if (*self->prompt && self->prompts->pair_template)
        return SB_FAIL(self->error, SB_ERR_UNSUPPORTED,
                       "this model's template has no place for a prompt");
    if (sb_utf8_valid_prefix(self->prompt, strlen(self->prompt)) < strlen(self->prompt))
        return SB_FAIL(self->error, SB_ERR_ARGUMENT, "the prompt is not UTF-8");
    for (size_t i = 0; i < self->text_count; i++) {
        size_t valid = sb_utf8_valid_prefix(texts[i].bytes, texts[i].length);
        if (valid < texts[i].length)
            return SB_FAIL(self->error, SB_ERR_ARGUMENT, "the text is not UTF-8 at byte %zu",
                           valid);
    }
    return SB_OK;
}

sb_status sb_encoder_input(const sb_model *model, const sb_text *text, const sb_string *texts,
                           size_t text_count, const sb_input_options *options, sb_text_input *input,
                           sb_error *error) {
    const sb_encoder_config *encoder = sb_model_encoder(model);
    size_t limit =
        SB_MIN(options->limit ? options->limit : SIZE_MAX, sb_model_describe(model)->max_context);
    encoding self = {encoder,
                     sb_model_prompts(model),
                     text,
                     text_count,
                     .rules = {limit, options->truncate, encoder->lowercase},
                     .error = error};
    *input = (sb_text_input){0};
    SB_TRY(choose_prompt(&self, options));
    SB_TRY(check_texts(&self, texts));
    bool has_messages = encoder->form == SB_FORM_MESSAGES_IF_CHAT
                            ? sb_text_chat_template(text, false) != NULL
                            : encoder->form != SB_FORM_PLAIN;
    return has_messages || self.prompts->pair_template ? encode_in_template(&self, texts, input)
                                                       : encode_plain(&self, texts, input);
}
