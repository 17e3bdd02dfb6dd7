#include "net/url.h"

#include <curl/curl.h>
#include <string.h>
#include <strings.h>

/* libcurl would also take one slash or three, and so read a path as the host. */
bool url_is_http(const char *text) {
    return (strncasecmp(text, "http://", 7) == 0 && text[7] != '/') ||
           (strncasecmp(text, "https://", 8) == 0 && text[8] != '/');
}

static void append_part(sb_buffer *out, const char *before, CURLU *url, CURLUPart part) {
    char *text = NULL;
    out->failed |= curl_url_get(url, part, &text, 0) == CURLUE_OUT_OF_MEMORY;
    if (text)
        sb_buffer_printf(out, "%s%s", before, text);
    curl_free(text);
}

static void drop_final_slashes(sb_buffer *text) {
    while (text->length && text->bytes[text->length - 1] == '/')
        sb_buffer_truncate(text, text->length - 1);
}

/* What is left of the URL once two more parts are removed from it. */
static void append_rest(sb_buffer *out, CURLU *url, CURLUPart first, CURLUPart second) {
    char *text = NULL;
    curl_url_set(url, first, NULL, 0);
    curl_url_set(url, second, NULL, 0);
    out->failed |= curl_url_get(url, CURLUPART_URL, &text, 0) != CURLUE_OK;
    sb_buffer_append_text(out, text ? text : "");
    drop_final_slashes(out);
    curl_free(text);
}

static bool take_apart(CURLU *url, url_parts *out) {
    append_part(&out->user, "", url, CURLUPART_USER);
    append_part(&out->user, ":", url, CURLUPART_PASSWORD);
    append_part(&out->path, "", url, CURLUPART_PATH);
    drop_final_slashes(&out->path);
    append_part(&out->query, "", url, CURLUPART_QUERY);
    curl_url_set(url, CURLUPART_FRAGMENT, NULL, 0);
    append_rest(&out->origin, url, CURLUPART_PATH, CURLUPART_QUERY);
    append_rest(&out->shown_origin, url, CURLUPART_USER, CURLUPART_PASSWORD);
    return !out->user.failed && !out->path.failed && !out->query.failed && !out->origin.failed &&
           !out->shown_origin.failed;
}

sb_status url_parse(const char *text, url_parts *out, sb_error *error) {
    *out = (url_parts){0};
    CURLU *url = curl_url();
    CURLUcode result = url ? curl_url_set(url, CURLUPART_URL, text, 0) : CURLUE_OUT_OF_MEMORY;
    sb_status status = SB_OK;
    if (result != CURLUE_OUT_OF_MEMORY && (result != CURLUE_OK || !url_is_http(text)))
        status = SB_FAIL(error, SB_ERR_ARGUMENT, "this is not an http:// or https:// URL");
    else if (result != CURLUE_OK || !take_apart(url, out))
        status = SB_FAIL_NOMEM(error);
    curl_url_cleanup(url);
    return status;
}

void url_free(url_parts *url) {
    sb_buffer_free(&url->origin);
    sb_buffer_free(&url->shown_origin);
    sb_buffer_free(&url->user);
    sb_buffer_free(&url->path);
    sb_buffer_free(&url->query);
}

static bool have_same_part(CURLU *a, CURLU *b, CURLUPart part) {
    char *of_a = NULL, *of_b = NULL;
    bool same = curl_url_get(a, part, &of_a, CURLU_DEFAULT_PORT) == CURLUE_OK &&
                curl_url_get(b, part, &of_b, CURLU_DEFAULT_PORT) == CURLUE_OK &&
                strcasecmp(of_a, of_b) == 0;
    curl_free(of_a);
    curl_free(of_b);
    return same;
}

bool url_same_origin(const char *url, const char *other_url) {
    CURLU *a = curl_url(), *b = curl_url();
    bool same = a && b && curl_url_set(a, CURLUPART_URL, url, 0) == CURLUE_OK &&
                curl_url_set(b, CURLUPART_URL, other_url, 0) == CURLUE_OK &&
                have_same_part(a, b, CURLUPART_SCHEME) && have_same_part(a, b, CURLUPART_HOST) &&
                have_same_part(a, b, CURLUPART_PORT);
    curl_url_cleanup(a);
    curl_url_cleanup(b);
    return same;
}
