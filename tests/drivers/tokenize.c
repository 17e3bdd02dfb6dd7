/* Usage: tokenize MODEL. Answers each line of JSON on stdin with one on stdout:
 *
 *   ["encode", TEXT, FLAGS]    token ids
 *   ["input", TEXTS, LIMIT]    an encoder's ids and types, cut to a positive LIMIT
 *   ["lowered", TEXTS, LIMIT]  the same in lower case
 *   ["decode", IDS, FLAGS]     text
 *   ["special", NAME]          a special token, or null
 *   ["template", WITH_TOOLS]   a chat template, or null
 *   ["describe"]               the vocabulary, with each token's bytes in hex
 *   ["nfc", TEXT]              the text in NFC
 *   ["normalize", TEXT]        the text after the model's normalizer
 *   ["classes", TEXT]          the SB_CLASS_* bits of each character, in hex
 *
 * A failure prints its message on stderr, and its sb_status is the exit status. */
#include "samebits/text.h"

#include "base/alloc.h"
#include "base/util.h"
#include "text/files/files.h"
#include "text/inputs.h"
#include "text/unicode/unicode.h"
#include "json/json.h"

#include <stdio.h>
#include <stdlib.h>

static void write_ids(sb_buffer *reply, const sb_token *ids, size_t count) {
    sb_buffer_append_byte(reply, '[');
    for (size_t i = 0; i < count; i++)
        sb_buffer_printf(reply, "%s%d", i ? "," : "", ids[i]);
    sb_buffer_append_byte(reply, ']');
}

static void write_hex(sb_buffer *reply, unsigned byte) {
    const char digits[] = "0123456789abcdef";
    sb_buffer_append(reply, (char[]){digits[byte >> 4], digits[byte & 15]}, 2);
}

static void write_optional(sb_buffer *reply, const char *text) {
    json_t *value = text ? json_string(text) : json_null();
    sb_json_write(reply, value, NULL);
    json_decref(value);
}

static sb_status encode(const sb_text *text, const json_t *input, unsigned flags, sb_buffer *reply,
                        sb_error *error) {
    sb_token *ids;
    size_t count;
    SB_TRY(sb_text_encode(text, json_string_value(input), json_string_length(input), flags, &ids,
                          &count, error));
    write_ids(reply, ids, count);
    sb_free(ids);
    return SB_OK;
}

static sb_status encode_input(const sb_text *text, const json_t *request, sb_buffer *reply,
                              sb_error *error) {
    const json_t *given = json_array_get(request, 1);
    json_int_t limit = json_integer_value(json_array_get(request, 2));
    sb_input_rules rules = {.limit = limit ? (size_t)llabs(limit) : SIZE_MAX,
                            .truncate = limit > 0,
                            .lowercase = sb_json_is_text(json_array_get(request, 0), "lowered")};
    sb_string texts[2];
    for (size_t i = 0; i < SB_COUNT(texts); i++)
        texts[i] = (sb_string){json_string_value(json_array_get(given, i)),
                               json_string_length(json_array_get(given, i))};
    sb_text_input input;
    SB_TRY(sb_text_encode_input(text, texts, json_array_size(given), &rules, &input, error));
    sb_buffer_append_byte(reply, '[');
    write_ids(reply, input.tokens, input.count);
    sb_buffer_append_text(reply, ",[");
    for (size_t i = 0; i < input.count; i++)
        sb_buffer_printf(reply, "%s%d", i ? "," : "", input.types[i]);
    sb_buffer_append_text(reply, "]]");
    sb_text_input_free(&input);
    return SB_OK;
}

static sb_status decode(const sb_text *text, const json_t *input, unsigned flags, sb_buffer *reply,
                        sb_error *error) {
    size_t count = json_array_size(input), length;
    sb_token *ids = sb_alloc(count, sizeof *ids);
    if (!ids)
        return SB_FAIL_NOMEM(error);
    for (size_t i = 0; i < count; i++)
        ids[i] = (sb_token)json_integer_value(json_array_get(input, i));
    char *output;
    sb_status status = sb_text_decode(text, ids, count, flags, &output, &length, error);
    if (status == SB_OK && sb_utf8_valid_prefix(output, length) < length)
        status = SB_FAIL(error, SB_ERR_FORMAT, "the decoded text is not UTF-8");
    if (status == SB_OK)
        sb_json_write_string(reply, output, length, false);
    sb_free(output);
    sb_free(ids);
    return status;
}

static void describe(const sb_vocabulary *vocabulary, sb_buffer *reply) {
    char hash[SB_DIGEST_TEXT_SIZE];
    sb_digest_format(vocabulary->hash, hash);
    sb_buffer_printf(reply, "{\"hash\":\"%s\",\"end_tokens\":", hash);
    write_ids(reply, vocabulary->end_tokens, vocabulary->end_token_count);
    sb_buffer_append_text(reply, ",\"tokens\":[");
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        sb_buffer_append_text(reply, id ? ",[\"" : "[\"");
        for (uint32_t at = vocabulary->offsets[id]; at < vocabulary->offsets[id + 1]; at++)
            write_hex(reply, (uint8_t)vocabulary->bytes[at]);
        sb_buffer_printf(reply, "\",%d]", vocabulary->flags[id]);
    }
    sb_buffer_append_text(reply, "]}");
}

static void compose(const json_t *input, sb_buffer *reply) {
    sb_buffer output = {0};
    sb_unicode_append_nfc(&output, json_string_value(input), json_string_length(input));
    sb_json_write_string(reply, sb_buffer_text(&output), output.length, false);
    sb_buffer_free(&output);
}

static sb_status normalize(const sb_text *text, const json_t *input, sb_buffer *reply,
                           sb_error *error) {
    sb_string result = {json_string_value(input), json_string_length(input)};
    sb_buffer scratch[2] = {{0}};
    sb_status status =
        sb_normalizer_apply(&text->tokenizer.normalizer, &result, &(sb_spans){0}, scratch, error);
    if (status == SB_OK)
        sb_json_write_string(reply, result.bytes, result.length, false);
    sb_buffer_free(&scratch[0]);
    sb_buffer_free(&scratch[1]);
    return status;
}

static void classify(const json_t *input, sb_buffer *reply) {
    sb_buffer_append_byte(reply, '"');
    for (const char *at = json_string_value(input), *end = at + json_string_length(input);
         at < end;) {
        sb_character character = sb_character_at(at, end);
        write_hex(reply, character.classes);
        at = character.end;
    }
    sb_buffer_append_byte(reply, '"');
}

static sb_status answer(const sb_text *text, const json_t *request, sb_buffer *reply,
                        sb_error *error) {
    const json_t *verb = json_array_get(request, 0), *input = json_array_get(request, 1);
    unsigned flags = (unsigned)json_integer_value(json_array_get(request, 2));
    if (sb_json_is_text(verb, "encode"))
        return encode(text, input, flags, reply, error);
    if (sb_json_is_text(verb, "decode"))
        return decode(text, input, flags, reply, error);
    if (sb_json_is_text(verb, "input") || sb_json_is_text(verb, "lowered"))
        return encode_input(text, request, reply, error);
    if (sb_json_is_text(verb, "normalize"))
        return normalize(text, input, reply, error);
    if (sb_json_is_text(verb, "special"))
        write_optional(reply, sb_text_special_token(text, json_string_value(input)));
    else if (sb_json_is_text(verb, "template"))
        write_optional(reply, sb_text_chat_template(text, json_is_true(input)));
    else if (sb_json_is_text(verb, "describe"))
        describe(sb_text_vocabulary(text), reply);
    else if (sb_json_is_text(verb, "nfc"))
        compose(input, reply);
    else if (sb_json_is_text(verb, "classes"))
        classify(input, reply);
    else
        return SB_FAIL(error, SB_ERR_ARGUMENT, "unknown request");
    return SB_OK;
}

int main(int argc, char **argv) {
    sb_error error;
    sb_text *text = NULL;
    sb_status status = argc == 2 ? sb_text_load(argv[1], NULL, &text, &error)
                                 : SB_FAIL(&error, SB_ERR_ARGUMENT, "usage: tokenize MODEL");
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; status == SB_OK && (length = getline(&line, &capacity, stdin)) > 0;) {
        json_t *request;
        sb_buffer reply = {0};
        status = sb_json_parse(line, (size_t)length, &request, &error);
        if (status == SB_OK)
            status = answer(text, request, &reply, &error);
        puts(sb_buffer_text(&reply));
        sb_buffer_free(&reply);
        json_decref(request);
    }
    if (status != SB_OK)
        fprintf(stderr, "%s\n", error.message);
    free(line);
    sb_text_free(text);
    return (int)status;
}
