#include "proxy/headers.h"

#include "files/report_values.h"
#include "proxy/secrets.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* These describe one connection, or one framing of the body. */
static const char *const hop_headers[] = {
    "connection", "keep-alive",        "proxy-authorization", "proxy-connection", "te",   "trailer",
    "upgrade",    "transfer-encoding", "content-length",      "expect",           "host", NULL};

/* With these the reply could be compressed, partial or empty, and no use to the next client. */
static const char *const withheld_headers[] = {
    "accept-encoding", "range", "if-range", "if-none-match", "if-modified-since", NULL};

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names;
}

/* Which web pages may use the proxy is for --allow-origin to say, and not for the upstream. */
static bool is_about_origins(const char *name) {
    static const char cors[] = "access-control-";
    return strcasecmp(name, "origin") == 0 || strncasecmp(name, cors, strlen(cors)) == 0;
}

bool header_goes_upstream(const char *name) {
    return !is_among(name, hop_headers) && !is_among(name, withheld_headers) &&
           !is_about_origins(name);
}

bool header_goes_to_client(const char *name) {
    return !is_among(name, hop_headers) && !is_about_origins(name) &&
           strcasecmp(name, "x-samebits-cassette") != 0;
}

/* A client may set its clock by the date. */
bool header_is_recorded(const char *name) {
    return header_goes_to_client(name) && !is_credential_name(name) &&
           strcasecmp(name, "date") != 0;
}

static void append_lower(sb_buffer *out, const char *name) {
    for (; *name; name++)
        sb_buffer_append_byte(out, (char)tolower((unsigned char)*name));
}

void headers_add(sb_buffer *list, const char *name, const char *value) {
    append_lower(list, name);
    sb_buffer_append_byte(list, '\0');
    sb_buffer_append(list, value, strlen(value) + 1);
}

bool headers_next(const sb_buffer *list, header *each) {
    if (!list->length || list->failed)
        return false;
    const char *name = each->name ? each->value + strlen(each->value) + 1 : list->bytes;
    if (name == list->bytes + list->length)
        return false;
    *each = (header){name, name + strlen(name) + 1};
    return true;
}

bool headers_collect(json_t *object, const char *name, const char *value) {
    sb_buffer key = {0}, joined = {0};
    append_lower(&key, name);
    const char *earlier = json_string_value(json_object_get(object, sb_buffer_text(&key)));
    sb_buffer_printf(&joined, "%s%s%s", earlier ? earlier : "", earlier ? ", " : "", value);
    bool added = !key.failed && !joined.failed &&
                 json_object_set_new(object, sb_buffer_text(&key),
                                     report_string(sb_buffer_text(&joined), joined.length)) == 0;
    sb_buffer_free(&key);
    sb_buffer_free(&joined);
    return added;
}
