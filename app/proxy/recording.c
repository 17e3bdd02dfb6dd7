#include "proxy/recording.h"

#include "files/shallow_json.h"
#include "net/failures.h"
#include "net/url.h"
#include "proxy/cassette.h"
#include "proxy/compression.h"
#include "proxy/headers.h"
#include "proxy/scrub.h"
#include "json/nesting.h"

#include <string.h>
#include <strings.h>

enum { REPLY_LIMIT_MIB = 256 };

static bool is_event_stream(const http_response *head) {
    static const char wanted[] = "text/event-stream";
    const char *type = http_header(head, "content-type");
    const char *encoding = http_header(head, "content-encoding");
    return type && strncasecmp(type, wanted, strlen(wanted)) == 0 &&
           (!encoding || strcasecmp(encoding, "identity") == 0);
}

/* A client that has the last event may exit at once, so that one waits until the cassette is on
 * disk. Releases the event. */
static void take_event(recording *self, json_t *event, sb_buffer *live) {
    scrubber scrub = {.known = self->hidden};
    scrub_value(&scrub, event);
    self->holding |= event_is_final(event);
    self->done |= event_is_done(event);
    self->has_error_event |= event_is_error(event);
    event_write(self->holding ? &self->body : live, event);
    self->reader.failed |= json_array_append_new(self->events, event) != 0 ||
                           scrub.failure.status != SB_OK || self->body.failed || live->failed;
}

static void pass_events(recording *self, const http_response *head, bool at_end, bool *is_torn) {
    sb_buffer live = {0};
    json_t *event;
    while (!self->done && (event = event_reader_next(&self->reader)))
        take_event(self, event, &live);
    if (at_end && !self->done && (event = event_reader_finish(&self->reader, is_torn)))
        take_event(self, event, &live);
    if (self->reader.saw_comment && !live.length) /* It keeps the client from timing out. */
        sb_buffer_append_text(&live, ":\n\n");
    self->reader.saw_comment = false;
    if (live.length && !live.failed)
        self->stream(self->context, head, &live);
    sb_buffer_free(&live);
}

static sb_status receive(void *context, const http_response *head, const char *bytes, size_t length,
                         sb_error *error) {
    recording *self = context;
    if ((self->received += length) > (size_t)REPLY_LIMIT_MIB << 20)
        return SB_FAIL(error, SB_ERR_LIMIT, "the reply is longer than %d MiB", REPLY_LIMIT_MIB);
    if (!self->events && !is_event_stream(head)) {
        sb_buffer_append(&self->body, bytes, length);
        return self->body.failed ? SB_FAIL_NOMEM(error) : SB_OK;
    }
    if (!self->events && !(self->events = json_array()))
        return SB_FAIL_NOMEM(error);
    sse_feed(&self->reader.lines, bytes, length);
    pass_events(self, head, false, NULL);
    if (self->reader.failed)
        return SB_FAIL_NOMEM(error);
    return self->done ? SB_ERR_CANCELLED : SB_OK; /* Some servers keep the connection open. */
}

static recording_result broken(recording *self, const char *cause) {
    sb_error_set(&self->error, SB_ERR_IO, "%s", cause);
    return RECORDING_BROKEN;
}

static recording_result end_stream(recording *self, sb_status transfer) {
    bool is_torn = false;
    if (transfer == SB_OK)
        pass_events(self, &self->reply, true, &is_torn);
    if (self->reader.failed)
        return broken(self, "out of memory");
    if (self->has_error_event)
        return RECORDING_REFUSED;
    if (transfer != SB_OK && !self->done)
        return RECORDING_BROKEN;
    if (is_torn || events_stop_early(self->events))
        return broken(self, "the stream ended before its answer did");
    if (cassette_add_reply(self->record, &self->reply, self->events, &self->error) != SB_OK)
        return RECORDING_BROKEN;
    return RECORDING_WHOLE;
}

/* Without a length, only its content shows that a reply was cut. */
static bool is_cut_json(const recording *self) {
    const http_response *reply = &self->reply;
    const char *type = http_header(reply, "content-type");
    return json_object_get(self->record, "response_encoding") && reply->body.length && type &&
           strcasestr(type, "application/json") && !http_header(reply, "content-length") &&
           !http_header(reply, "transfer-encoding") && !http_header(reply, "content-disposition") &&
           !http_header(reply, "content-encoding");
}

/* JSON also comes as plain text, or a value to a line. A file's content is not a failure. */
static bool holds_failure(const recording *self) {
    const char *type = http_header(&self->reply, "content-type");
    if (!json_object_get(self->record, "response_encoding"))
        return failure_in_json(json_object_get(self->record, "response"));
    if (!type || http_header(&self->reply, "content-disposition") ||
        (!strcasestr(type, "ndjson") && !strcasestr(type, "text/plain")))
        return false;
    const char *text = sb_buffer_text(&self->reply.body);
    size_t length = self->reply.body.length;
    while (length && sb_is_json_space(text[length - 1]))
        length--;
    const char *line = strcasestr(type, "ndjson") ? memrchr(text, '\n', length) : NULL;
    line = line ? line : text;
    json_t *value = shallow_json_parse(line, (size_t)(text + length - line));
    bool has_failed = failure_in_json(value);
    json_decref(value);
    return has_failed;
}

static recording_result end_whole(recording *self) {
    if (cassette_add_reply(self->record, &self->reply, NULL, &self->error) != SB_OK)
        return RECORDING_BROKEN;
    if (is_cut_json(self))
        return broken(self, "the reply ended in the middle of its JSON");
    if (http_succeeded(&self->reply) && holds_failure(self))
        return RECORDING_REFUSED;
    scrubber scrub = {.known = self->hidden};
    scrub_value(&scrub, json_object_get(self->record, "response"));
    http_response replayed;
    sb_status status = cassette_render(self->record, &replayed, &self->error);
    sb_buffer_free(&self->reply.body);
    self->reply.body = replayed.body;
    sb_buffer_free(&replayed.headers);
    if (status != SB_OK || scrub.failure.status != SB_OK)
        return broken(self, "out of memory");
    return RECORDING_WHOLE;
}

/* Undoes a compression that was not asked for. A redirect within the upstream loses its origin, so
 * that the client follows it through the proxy. False without memory. */
static bool make_plain(recording *self) {
    http_response *reply = &self->reply;
    sb_buffer body = {0}, headers = {0};
    bool expanded = compression_undo(http_header(reply, "content-encoding"), reply->body.bytes,
                                     reply->body.length, (size_t)REPLY_LIMIT_MIB << 20, &body);
    for (header each = {0}; headers_next(&reply->headers, &each);) {
        const char *value = each.value, *authority = strstr(value, "://");
        const char *path = authority ? strchr(authority + 3, '/') : NULL;
        if (strcmp(each.name, "location") == 0 && path && path[1] != '/' &&
            url_same_origin(value, self->origin))
            value = path;
        if (!expanded || strcmp(each.name, "content-encoding") != 0)
            headers_add(&headers, each.name, value);
    }
    sb_buffer_free(&reply->headers);
    reply->headers = headers;
    if (expanded) {
        sb_buffer_free(&reply->body);
        reply->body = body;
    }
    return !body.failed && !headers.failed;
}

static void hand_over_body(recording *self) {
    sb_buffer_free(&self->reply.body);
    self->reply.body = self->body;
    self->body = (sb_buffer){0};
}

static recording_result conclude(recording *self, sb_status transfer) {
    http_response *reply = &self->reply;
    if (!self->events) {
        if (transfer != SB_OK)
            return RECORDING_BROKEN;
        if (http_succeeded(reply))
            hand_over_body(self);
        if (!make_plain(self))
            return broken(self, "out of memory");
        if (failure_in_status(reply->status))
            return RECORDING_REFUSED;
        if (!http_succeeded(reply) || !is_event_stream(reply))
            return end_whole(self);
        if (!(self->events = json_array())) /* The stream was compressed, or empty. */
            return broken(self, "out of memory");
        sse_feed(&self->reader.lines, sb_buffer_text(&reply->body), reply->body.length);
    }
    recording_result result = end_stream(self, transfer);
    hand_over_body(self);
    return result;
}

recording_result recording_run(recording *self, http_client *client, http_request request) {
    request.receive = receive;
    request.context = self;
    recording_result result =
        conclude(self, http_send(client, &request, &self->reply, &self->error));
    if (result == RECORDING_WHOLE &&
        cassette_scrub_reply(self->record, self->secrets, &self->error) != SB_OK)
        return RECORDING_BROKEN;
    return result;
}

void recording_free(recording *self) {
    http_response_free(&self->reply);
    sb_buffer_free(&self->body);
    event_reader_free(&self->reader);
    json_decref(self->events);
}
