#include "proxy/cassette.h"

#include "base/utf8.h"
#include "base/util.h"
#include "files/input.h"
#include "files/shallow_json.h"
#include "proxy/events.h"
#include "proxy/headers.h"
#include "proxy/scrub.h"

#include <openssl/evp.h>
#include <string.h>
#include <strings.h>

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static const char *usual_type(bool is_stream) {
    return is_stream ? "text/event-stream" : "application/json";
}

static bool is_json_type(const char *type) {
    const char *usual = usual_type(false);
    return (strncasecmp(type, usual, strlen(usual)) == 0 && strchr("; ", type[strlen(usual)])) ||
           strcasestr(type, "+json");
}

static bool is_header_name(const char *name) {
    return *name && !strpbrk(name, " :\r\n") &&
           sb_utf8_valid_prefix(name, strlen(name)) == strlen(name);
}

/* NULL without memory. */
static json_t *headers_to_keep(const http_response *reply, bool is_stream) {
    json_t *headers = json_object();
    for (header each = {0}; headers && headers_next(&reply->headers, &each);) {
        bool goes_without_saying = strcmp(each.name, "content-type") == 0 &&
                                   strcmp(each.value, usual_type(is_stream)) == 0;
        if (goes_without_saying || !is_header_name(each.name) || !header_is_recorded(each.name) ||
            headers_collect(headers, each.name, each.value))
            continue;
        json_decref(headers);
        headers = NULL;
    }
    return headers;
}

static json_t *base64_string(const sb_buffer *bytes) {
    sb_buffer text = {0};
    for (size_t at = 0; at < bytes->length;) {
        unsigned char digits[1024 + 1];
        size_t taken = SB_MIN(bytes->length - at, sizeof digits / 4 * 3);
        int count = EVP_EncodeBlock(digits, (const unsigned char *)bytes->bytes + at, (int)taken);
        sb_buffer_append(&text, digits, (size_t)count);
        at += taken;
    }
    json_t *string = text.failed ? NULL : json_stringn(text.bytes, text.length);
    sb_buffer_free(&text);
    return string;
}

static void append_from_base64(sb_buffer *out, const char *text) {
    for (; *text; text += 4) {
        unsigned char bytes[3];
        EVP_DecodeBlock(bytes, (const unsigned char *)text, 4);
        sb_buffer_append(out, bytes, sizeof bytes - (text[2] == '=') - (text[3] == '='));
    }
}

static bool is_base64(const json_t *string) {
    const char *text = json_string_value(string);
    size_t digits = strspn(text, base64_digits), padding = strspn(text + digits, "=");
    return digits + padding == json_string_length(string) && padding <= 2 &&
           (digits + padding) % 4 == 0;
}

/* A file that was downloaded keeps its bytes, even if they happen to be JSON. */
static json_t *read_body(const http_response *reply, const char **encoding) {
    const char *type = http_header(reply, "content-type"), *bytes = sb_buffer_text(&reply->body);
    json_t *value = NULL;
    if ((!type || is_json_type(type)) && !http_header(reply, "content-disposition"))
        value = shallow_json_parse(bytes, reply->body.length);
    *encoding = value ? NULL : "text";
    if (value || (value = json_stringn(bytes, reply->body.length)))
        return value;
    *encoding = "base64";
    return base64_string(&reply->body);
}

sb_status cassette_add_reply(json_t *record, const http_response *reply, json_t *events,
                             sb_error *error) {
    const char *encoding = NULL;
    json_t *headers = headers_to_keep(reply, events);
    json_t *body = events ? json_incref(events) : read_body(reply, &encoding);
    json_t *members = json_pack("{s:i, s:O*, s:s*, s:o}", "status", reply->status, "headers",
                                json_object_size(headers) ? headers : NULL, "response_encoding",
                                encoding, events ? "events" : "response", body);
    bool failed = json_object_update_new(record, members) != 0 || !headers;
    json_decref(headers);
    return failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

sb_status cassette_scrub_reply(json_t *record, secrets *known, sb_error *error) {
    scrubber scrub = {.side = SCRUB_REPLY, .known = known, .found = known};
    if (!sb_json_is_text(json_object_get(record, "response_encoding"), "base64"))
        scrub_value(&scrub, json_object_get(record, "response"));
    scrub_value(&scrub, json_object_get(record, "events"));
    bool failed = scrub.changed && json_object_set_new(record, "scrubbed", json_true()) != 0;
    scrub_value(&scrub, json_object_get(record, "headers"));
    failed |= scrub.failure.status != SB_OK || known->values.failed;
    return failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

/* An event takes one line, so that a stream reads down the page as it was sent. */
void cassette_write(sb_buffer *out, const json_t *record) {
    static const sb_json_style indented = {
        .item_separator = ",", .key_separator = ": ", .indent = "  ", .verbatim = true};
    static const sb_json_style one_line = {
        .item_separator = ", ", .key_separator = ": ", .verbatim = true};
    const json_t *events = json_object_get(record, "events");
    json_t *head = json_copy((json_t *)record);
    json_object_del(head, "events");
    out->failed |= !head;
    sb_json_write(out, head, &indented);
    json_decref(head);
    if (events && !out->failed) {
        sb_buffer_truncate(out, out->length - strlen("\n}"));
        sb_buffer_append_text(out, ",\n  \"events\": [");
        for (size_t i = 0; i < json_array_size(events); i++) {
            sb_buffer_append_text(out, i ? ",\n    " : "\n    ");
            sb_json_write(out, json_array_get(events, i), &one_line);
        }
        sb_buffer_append_text(out, "\n  ]\n}");
    }
    sb_buffer_append_byte(out, '\n');
}

/* NULL unless it is a string of whole characters. */
static const char *text_of(const json_t *value) {
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);
    return text && sb_utf8_valid_prefix(text, length) == length ? text : NULL;
}

static const char *fault_in_body(const json_t *record) {
    const json_t *response = json_object_get(record, "response"), *event;
    const json_t *events = sb_json_member(record, "events");
    const json_t *encoding = sb_json_member(record, "response_encoding");
    if (events ? response && !json_is_null(response) : !response)
        return "it must have either \"response\" or \"events\"";
    if (events && !json_is_array(events))
        return "\"events\" must be an array";
    size_t i;
    json_array_foreach (events, i, event) {
        if (!event_is_valid(event))
            return "each of \"events\" must be an object with \"data\", and may have \"event\", "
                   "\"id\" and \"retry\" as strings of one line";
    }
    if (!encoding)
        return NULL;
    if (!sb_json_is_text(encoding, "text") && !sb_json_is_text(encoding, "base64"))
        return "\"response_encoding\" must be \"text\" or \"base64\"";
    if (!text_of(response))
        return "with \"response_encoding\", \"response\" must be a string";
    return sb_json_is_text(encoding, "text") || is_base64(response) ? NULL
                                                                    : "\"response\" is not base64";
}

static bool are_headers(json_t *headers) {
    const char *name;
    json_t *value;
    json_object_foreach (headers, name, value) {
        const char *text = text_of(value);
        if (!text || !is_header_name(name) || strpbrk(text, "\r\n"))
            return false;
    }
    return json_is_object(headers);
}

static const char *fault_in(const json_t *record) {
    json_int_t version = json_integer_value(json_object_get(record, "version"));
    json_int_t status = json_integer_value(json_object_get(record, "status"));
    const char *url = text_of(json_object_get(record, "url"));
    json_t *method = sb_json_member(record, "method"), *headers = sb_json_member(record, "headers");
    if (version > CASSETTE_VERSION)
        return "its \"version\" needs a newer release of samebits";
    if (version != CASSETTE_VERSION)
        return "\"version\" must be 1";
    if (!url || *url != '/')
        return "\"url\" must be a path, as \"/v1/chat/completions\"";
    if (method && !text_of(method))
        return "\"method\" must be a string";
    if (status < 200 || status > 599)
        return "\"status\" must be an integer from 200 to 599";
    if (headers && !are_headers(headers))
        return "\"headers\" must be an object with a string of one line for each name";
    json_t *request_headers = sb_json_member(record, "request_headers");
    if (request_headers && !are_headers(request_headers))
        return "\"request_headers\" must be an object with a string of one line for each name";
    return fault_in_body(record);
}

static bool is_meant_as_record(const json_t *value) {
    return json_object_get(value, "url") || json_object_get(value, "request");
}

static sb_status parse(const char *text, size_t length, json_t **record, sb_error *error) {
    static const char lfs_pointer[] = "version https://git-lfs";
    if (!length)
        return SB_FAIL(error, SB_ERR_FORMAT, "the file is empty");
    if (strncmp(text, lfs_pointer, strlen(lfs_pointer)) == 0)
        return SB_FAIL(error, SB_ERR_FORMAT, "this is a Git LFS pointer; run `git lfs pull`");
    if (strstr(text, "\n>>>>>>> "))
        return SB_FAIL(error, SB_ERR_FORMAT, "it has the markers of a merge conflict");
    SB_TRY(sb_json_parse_with(text, length, (sb_json_reading){.verbatim = true}, record, error));
    bool is_record = is_meant_as_record(*record);
    const char *fault = is_record ? fault_in(*record) : NULL;
    if (is_meant_as_record(json_array_get(*record, 0)))
        fault = "it is an array of records; each needs a file of its own";
    if (is_record && !fault)
        return SB_OK;
    json_decref(*record);
    *record = NULL;
    return fault ? SB_FAIL(error, SB_ERR_FORMAT, "%s", fault) : SB_OK;
}

sb_status cassette_read(const char *path, json_t **record, sb_error *error) {
    char *text;
    size_t length;
    *record = NULL;
    SB_TRY(input_read_text(path, &text, &length, error));
    sb_status status = parse(text, length, record, error);
    sb_free(text);
    if (status != SB_OK)
        sb_error_prefix(error, "%s", path);
    return status;
}

sb_status cassette_render(const json_t *record, http_response *out, sb_error *error) {
    *out = (http_response){.status = (int)json_integer_value(json_object_get(record, "status"))};
    const json_t *events = sb_json_member(record, "events");
    const json_t *response = json_object_get(record, "response");
    const json_t *encoding = sb_json_member(record, "response_encoding");
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(record, "headers"), name, value)
        headers_add(&out->headers, name, json_string_value(value));
    if (!http_header(out, "content-type"))
        headers_add(&out->headers, "content-type", usual_type(events));

    for (size_t i = 0; i < json_array_size(events); i++)
        event_write(&out->body, json_array_get(events, i));
    if (sb_json_is_text(encoding, "base64"))
        append_from_base64(&out->body, json_string_value(response));
    else if (encoding)
        sb_buffer_append(&out->body, json_string_value(response), json_string_length(response));
    else if (!events)
        shallow_json_write(&out->body, response);
    return out->headers.failed || out->body.failed ? SB_FAIL_NOMEM(error) : SB_OK;
}
