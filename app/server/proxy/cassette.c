#include "server/proxy/cassette.h"

#include "base/util.h"
#include "io/input.h"
#include "io/shallow_json.h"
#include "server/proxy/events.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <string.h>
#include <strings.h>

/* The others are dates, ids, quotas and cookies, which no replay should repeat. */
static const char *const kept_headers[] = {"content-type", "content-encoding",
                                           "content-disposition"};

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static const char *usual_type(bool is_stream) {
    return is_stream ? "text/event-stream" : "application/json";
}

static bool is_usual_type(const char *type, bool is_stream) {
    const char *usual = usual_type(is_stream);
    return strncasecmp(type, usual, strlen(usual)) == 0 && strchr("; ", type[strlen(usual)]);
}

static json_t *headers_to_keep(const http_response *reply, bool is_stream) {
    json_t *headers = json_object();
    for (size_t i = 0; i < SB_COUNT(kept_headers); i++) {
        const char *value = http_header(reply, kept_headers[i]);
        if (value && (i || !is_usual_type(value, is_stream)))
            json_object_set_new(headers, kept_headers[i], json_string(value));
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
static json_t *read_body(const http_response *reply, scrubber *scrub, const char **encoding) {
    const char *type = http_header(reply, "content-type"), *bytes = sb_buffer_text(&reply->body);
    json_t *value = NULL;
    bool may_be_json = !type || is_usual_type(type, false) || strcasestr(type, "+json");
    if (may_be_json && !http_header(reply, "content-disposition"))
        value = shallow_json_parse(bytes, reply->body.length);
    *encoding = value ? NULL : "text";
    if (value || (value = json_stringn(bytes, reply->body.length))) {
        scrub_value(scrub, value);
        return value;
    }
    *encoding = "base64";
    return base64_string(&reply->body);
}

sb_status cassette_add_reply(json_t *record, const http_response *reply, json_t *events,
                             const secrets *known, sb_error *error) {
    scrubber scrub = {.secrets = known};
    const char *encoding = NULL;
    json_t *headers = headers_to_keep(reply, events);
    scrub_value(&scrub, headers);
    json_t *body = events ? json_incref(events) : read_body(reply, &scrub, &encoding);
    json_t *members = json_pack("{s:i, s:O*, s:s*, s:o}", "status", reply->status, "headers",
                                json_object_size(headers) ? headers : NULL, "response_encoding",
                                encoding, events ? "events" : "response", body);
    bool failed = json_object_update_new(record, members) != 0 || !headers;
    json_decref(headers);
    return failed || scrub.failure.status != SB_OK ? SB_FAIL_NOMEM(error) : SB_OK;
}

/* An event takes one line, so that a stream reads down the page as it was sent. */
void cassette_write(sb_buffer *out, const json_t *record) {
    static const sb_json_style indented = {
        .item_separator = ",", .key_separator = ": ", .indent = "  "};
    static const sb_json_style one_line = {.item_separator = ", ", .key_separator = ": "};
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
    if (!json_is_string(response))
        return "with \"response_encoding\", \"response\" must be a string";
    return sb_json_is_text(encoding, "text") || is_base64(response) ? NULL
                                                                    : "\"response\" is not base64";
}

static bool are_headers(json_t *headers) {
    const char *name;
    json_t *value;
    json_object_foreach (headers, name, value) {
        const char *text = json_string_value(value);
        if (!text || !*name || strpbrk(name, " :\r\n") || strpbrk(text, "\r\n"))
            return false;
    }
    return json_is_object(headers);
}

static const char *fault_in(const json_t *record) {
    json_int_t version = json_integer_value(json_object_get(record, "version"));
    json_int_t status = json_integer_value(json_object_get(record, "status"));
    const char *url = json_string_value(json_object_get(record, "url"));
    json_t *method = sb_json_member(record, "method"), *headers = sb_json_member(record, "headers");
    if (version > CASSETTE_VERSION)
        return "its \"version\" needs a newer release of samebits";
    if (version != CASSETTE_VERSION)
        return "\"version\" must be 1";
    if (!url || *url != '/')
        return "\"url\" must be a path, as \"/v1/chat/completions\"";
    if (method && !json_is_string(method))
        return "\"method\" must be a string";
    if (status < 200 || status > 599)
        return "\"status\" must be an integer from 200 to 599";
    if (headers && !are_headers(headers))
        return "\"headers\" must be an object with a string of one line for each name";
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
    SB_TRY(sb_json_parse(text, length, record, error));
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

static void add_header(http_response *out, const char *name, const char *value) {
    for (; *name; name++)
        sb_buffer_append_byte(&out->headers, (char)tolower((unsigned char)*name));
    sb_buffer_append_byte(&out->headers, '\0');
    sb_buffer_append(&out->headers, value, strlen(value) + 1);
}

sb_status cassette_render(const json_t *record, http_response *out, sb_error *error) {
    *out = (http_response){.status = (int)json_integer_value(json_object_get(record, "status"))};
    const json_t *events = sb_json_member(record, "events");
    const json_t *response = json_object_get(record, "response");
    const json_t *encoding = sb_json_member(record, "response_encoding");
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(record, "headers"), name, value)
        add_header(out, name, json_string_value(value));
    if (!http_header(out, "content-type"))
        add_header(out, "content-type", usual_type(events));

    for (size_t i = 0; i < json_array_size(events); i++)
        event_write(&out->body, json_array_get(events, i));
    if (sb_json_is_text(encoding, "base64"))
        append_from_base64(&out->body, json_string_value(response));
    else if (encoding)
        sb_buffer_append(&out->body, json_string_value(response), json_string_length(response));
    else if (!events)
        sb_json_write(&out->body, response, NULL);
    return out->headers.failed || out->body.failed ? SB_FAIL_NOMEM(error) : SB_OK;
}
