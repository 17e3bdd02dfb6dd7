#include "proxy/forms.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "files/report_values.h"
#include "files/sha256.h"
#include "net/http.h"

#include <event2/http.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_t *form_digest(const char *bytes, size_t length) {
    char hex[SHA256_HEX_SIZE];
    sha256_hex(bytes, length, hex);
    return json_pack("{s:I, s:s}", "bytes", (json_int_t)length, "sha256", hex);
}

/* Releases `name` and `value`. */
static bool add_field(json_t *fields, json_t *name, json_t *value) {
    const char *key = json_string_value(name);
    json_t *earlier = key ? json_object_get(fields, key) : NULL;
    int failed = json_is_array(earlier) ? json_array_append(earlier, value)
                 : earlier ? json_object_set_new(fields, key, json_pack("[O, O]", earlier, value))
                           : json_object_set(fields, key, value);
    json_decref(name);
    json_decref(value);
    return !failed;
}

static json_t *decode(const char *start, const char *end) {
    char *encoded = sb_strndup(start, (size_t)(end - start));
    size_t length;
    char *plain = encoded ? evhttp_uridecode(encoded, true, &length) : NULL;
    json_t *text = NULL;
    if (plain && strlen(plain) == length && sb_utf8_valid_prefix(plain, length) == length) {
        text = json_string(plain);
    } else if (plain) {
        sb_buffer ascii = {0};
        http_append_escaped(&ascii, encoded, "%+");
        text = report_take_string(&ascii);
    }
    free(plain);
    sb_free(encoded);
    return text;
}

static const char *find_or_end(const char *start, const char *end, char wanted) {
    const char *found = memchr(start, wanted, (size_t)(end - start));
    return found ? found : end;
}

json_t *form_read_query(const char *text, size_t length) {
    json_t *fields = json_object();
    for (size_t at = 0; fields && at < length;) {
        const char *start = text + at, *end = find_or_end(start, text + length, '&');
        const char *equals = find_or_end(start, end, '=');
        if (start < end &&
            !add_field(fields, decode(start, equals), decode(equals + (equals < end), end))) {
            json_decref(fields);
            return NULL;
        }
        at = (size_t)(end - text) + 1;
    }
    return fields;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void write_field(sb_buffer *out, size_t start, const char *name, const json_t *value) {
    for (size_t i = 0; i < json_array_size(value); i++)
        write_field(out, start, name, json_array_get(value, i));
    if (!json_is_string(value))
        return;
    sb_buffer_append_text(out, out->length > start ? "&" : "");
    http_append_escaped(out, name, "[]");
    sb_buffer_append_byte(out, '=');
    http_append_escaped(out, json_string_value(value), "<>,:/");
}

const char **form_list_names(const json_t *object, bool sorted) {
    const char *name, **names = sb_alloc_zeroed(json_object_size(object) + 1, sizeof *names);
    if (!names)
        return NULL;
    size_t count = 0;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value)
        names[count++] = name;
    if (sorted)
        qsort(names, count, sizeof *names, compare_names);
    return names;
}

void form_write_query(sb_buffer *out, const json_t *fields) {
    size_t start = out->length;
    const char **names = form_list_names(fields, true);
    out->failed |= !names;
    for (size_t i = 0; names && names[i]; i++)
        write_field(out, start, names[i], json_object_get(fields, names[i]));
    sb_free(names);
}

/* The value of `name=`, quoted or not, in a header such as Content-Disposition. */
static json_t *header_parameter(const char *header, const char *name) {
    const char *at = header;
    while ((at = strcasestr(at, name)) && (at == header || !strchr("; \t", at[-1])))
        at++;
    if (!at)
        return NULL;
    at += strlen(name);
    bool quoted = *at == '"';
    return json_stringn(at + quoted, strcspn(at + quoted, quoted ? "\"" : "; \r\n"));
}

static bool add_part(json_t *fields, const char *start, const char *end) {
    const char *gap = memmem(start, (size_t)(end - start), "\r\n\r\n", 4);
    char *head = gap ? sb_strndup(start, (size_t)(gap - start)) : NULL;
    if (!head)
        return false;
    const char *content = gap + 4;
    size_t length = (size_t)(end - content);
    json_t *name = header_parameter(head, "name="), *file = header_parameter(head, "filename=");
    json_t *value = file ? NULL : json_stringn(content, length);
    if (!value)
        value = form_digest(content, length);
    bool named = !file || json_object_set_new(value, "filename", file) == 0;
    sb_free(head);
    return add_field(fields, name, value) && named;
}

/* `delimiter` is CRLF, "--" and the boundary. The first has no CRLF before it. */
static bool add_parts(json_t *fields, const sb_buffer *delimiter, const char *body, size_t length) {
    const char *end = body + length;
    const char *at = memmem(body, length, delimiter->bytes + 2, delimiter->length - 2);
    if (!at)
        return false;
    for (at += delimiter->length - 2; end - at < 2 || memcmp(at, "--", 2) != 0;) {
        const char *next = memmem(at, (size_t)(end - at), delimiter->bytes, delimiter->length);
        if (!next || !add_part(fields, at, next))
            return false;
        at = next + delimiter->length;
    }
    return true;
}

json_t *form_read_multipart(const char *content_type, const char *body, size_t length) {
    json_t *boundary = header_parameter(content_type, "boundary=");
    if (!boundary)
        return NULL;
    sb_buffer delimiter = {0};
    sb_buffer_printf(&delimiter, "\r\n--%s", json_string_value(boundary));
    json_t *fields = json_object();
    if (delimiter.failed || !add_parts(fields, &delimiter, body, length)) {
        json_decref(fields);
        fields = NULL;
    }
    sb_buffer_free(&delimiter);
    json_decref(boundary);
    return fields;
}
