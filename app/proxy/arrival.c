#include "proxy/arrival.h"

#include "proxy/headers.h"

static void copy_header(const httpd_exchange *exchange, const char *name, sb_buffer *out) {
    const char *value = httpd_header(exchange, name);
    sb_buffer_append_text(out, value ? value : "");
}

bool arrival_take(const httpd_exchange *exchange, const match_rules *rules, arrival *out) {
    *out = (arrival){
        .method = httpd_method(exchange), .path = httpd_path(exchange), .headers = json_object()};
    char piece[16 << 10];
    for (int length; (length = evbuffer_remove(httpd_body(exchange), piece, sizeof piece)) > 0;)
        sb_buffer_append(&out->body, piece, (size_t)length);
    sb_buffer_append_text(&out->query, httpd_query(exchange));
    copy_header(exchange, "Content-Type", &out->content_type);
    copy_header(exchange, "Content-Encoding", &out->content_encoding);
    bool failed = !out->headers;
    const struct evkeyval *each;
    TAILQ_FOREACH (each, httpd_headers(exchange), next)
        if (request_is_matched_by(rules, each->key))
            failed |= !headers_collect(out->headers, each->key, each->value);
    return !failed && !out->body.failed && !out->query.failed && !out->content_type.failed &&
           !out->content_encoding.failed;
}

void arrival_free(arrival *self) {
    sb_buffer_free(&self->query);
    sb_buffer_free(&self->content_type);
    sb_buffer_free(&self->content_encoding);
    sb_buffer_free(&self->body);
    json_decref(self->headers);
}

wire_request arrival_view(const arrival *self, size_t most_bytes) {
    return (wire_request){.method = self->method,
                          .path = self->path,
                          .query = sb_buffer_text(&self->query),
                          .content_type = sb_buffer_text(&self->content_type),
                          .content_encoding = sb_buffer_text(&self->content_encoding),
                          .body = sb_buffer_text(&self->body),
                          .body_length = self->body.length,
                          .most_bytes = most_bytes,
                          .headers = self->headers};
}
