#include "measure/endpoint/negotiation.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "measure/endpoint/quirks.h"
#include "measure/endpoint/retry.h"
#include "measure/endpoint/vectors.h"
#include "net/interrupt.h"

#include <string.h>

static const double QUIET_SECONDS = 10; /* between two notes about retries */

/* One request, and what came of it. */
typedef struct {
    http_response reply;
    int status;           /* the reply's, or the one that its failure stands for */
    setback kind;         /* of a failure */
    unsigned hinted;      /* the quirks that a refusal may show */
    unsigned last_resort; /* the quirk to assume when no try is left */
} attempt;

static sb_status send_once(negotiator *self, http_client *client, const char *route,
                           const sb_buffer *body, attempt *tried, sb_error *error) {
    sb_status status = transport_send(&self->way, client, route, body, &tried->reply, error);
    if (status == SB_OK) {
        self->was_reached = true;
        tried->status = tried->reply.status;
    }
    if (status == SB_OK || status == SB_ERR_SYSTEM)
        tried->kind = retry_judge(&tried->reply, tried->status, self->was_reached);
    if (status == SB_OK && !http_succeeded(&tried->reply))
        return transport_refusal(&self->way, route, &tried->reply, tried->status, error);
    return status;
}

/* False to give up, with the failure in *error. */
static bool wait_to_retry(negotiator *self, const attempt *tried, retry_history *history,
                          sb_error *error) {
    const http_response *reply = &tried->reply;
    double seconds = self->way.local.service || error->status == SB_ERR_NOMEM
                         ? -1
                         : retry_plan(history, tried->kind, http_retry_after(reply));
    if (seconds < 0)
        return false;
    sb_buffer note = {0};
    if (reply->fault || http_succeeded(reply)) {
        sb_buffer_printf(&note, "%s; trying again in %.3g s", error->message, seconds);
    } else {
        sb_buffer_printf(&note, "HTTP status %d; trying again in %.3g s: ", reply->status, seconds);
        answer_append_error(&note, sb_buffer_text(&reply->body), reply->body.length);
        credentials_mask(&self->way.secrets, false, note.bytes, note.length);
    }
    self->retries++;
    double now = sb_clock_seconds(), due = self->next_retry_note;
    if (now >= due &&
        atomic_compare_exchange_strong(&self->next_retry_note, &due, now + QUIET_SECONDS))
        observer_note(self->way.options.observer, "%s", sb_buffer_text(&note));
    sb_buffer_free(&note);
    return http_wait(seconds, interrupt_flag(), error) == SB_OK;
}

static sb_status take_first_model(const negotiator *self, const http_response *reply, char **model,
                                  sb_error *error) {
    json_t *list = NULL;
    sb_json_parse(sb_buffer_text(&reply->body), reply->body.length, &list, NULL);
    const json_t *models = json_is_array(list) ? list : json_object_get(list, "data");
    const char *name = json_string_value(json_object_get(json_array_get(models, 0), "id"));
    sb_status status = SB_OK;
    if (!name)
        status = SB_FAIL(error, SB_ERR_ARGUMENT, "%s/models lists no model; name one with --model",
                         sb_buffer_text(&self->way.shown));
    else if (!(*model = sb_strdup(name)))
        status = SB_FAIL_NOMEM(error);
    json_decref(list);
    return status;
}

sb_status negotiation_first_model(negotiator *self, http_client *client, char **model,
                                  sb_error *error) {
    for (retry_history history = {0};;) {
        attempt tried = {0};
        sb_status status = send_once(self, client, "/models", NULL, &tried, error);
        bool tries_again = status != SB_OK && wait_to_retry(self, &tried, &history, error);
        status =
            status == SB_OK ? take_first_model(self, &tried.reply, model, error) : error->status;
        http_response_free(&tried.reply);
        if (!tries_again)
            return status;
    }
}

/* The status line goes out before the answer is made, so a 200 can hold any failure. */
static sb_status read_answer(negotiator *self, const char *route, const endpoint_query *query,
                             attempt *tried, endpoint_answer *answer, sb_error *error) {
    const sb_buffer *body = &tried->reply.body;
    sb_status status = query->texts
                           ? vectors_parse(sb_buffer_text(body), body->length,
                                           json_array_size(query->texts), answer, error)
                           : answer_parse(sb_buffer_text(body), body->length, answer, error);
    if (status != SB_ERR_SYSTEM)
        return status;
    credentials_mask(&self->way.secrets, false, error->message, strlen(error->message));
    /* A web page in place of the first answer shows a wrong URL. */
    if (*sb_buffer_text(body) == '<' && !self->has_answered)
        return status;
    tried->status = answer->error_status ? answer->error_status : 502;
    tried->kind = retry_judge(&tried->reply, tried->status, true);
    return answer->error_status
               ? transport_refusal(&self->way, route, &tried->reply, tried->status, error)
               : status;
}

/* A gateway whose upstream has died may close the answer in good form, but without a finish_reason.
 * Some servers never give one, which shows when no try has it. */
static sb_status check_ending(negotiator *self, const negotiation *terms,
                              const endpoint_answer *answer, attempt *tried, sb_error *error) {
    bool streams = quirks_streams(terms->quirks, terms->query);
    atomic_bool *gives_reason = streams ? &self->ends_streams : &self->ends_replies;
    if (strcmp(answer->finish_reason, "content_filter") == 0) {
        tried->status = 400;
        tried->kind = SETBACK_DOUBTFUL;
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the server's content filter cut the answer short");
    }
    if (*answer->finish_reason)
        *gives_reason = true;
    if (*answer->finish_reason || (terms->quirks & QUIRK_NO_FINISH_REASON && !*gives_reason))
        return SB_OK;
    tried->kind = *gives_reason ? SETBACK_PASSING : SETBACK_DOUBTFUL;
    if (!*gives_reason)
        tried->last_resort = self->ends_replies ? QUIRK_NO_STREAM : QUIRK_NO_FINISH_REASON;
    return SB_FAIL(error, SB_ERR_SYSTEM, "the answer broke off without a finish_reason");
}

static sb_status ask_once(negotiator *self, http_client *client, const negotiation *terms,
                          attempt *tried, endpoint_answer *answer, sb_error *error) {
    sb_buffer body = {0};
    const char *route =
        quirks_write(terms->quirks, terms->query, terms->model, self->way.extra, &body);
    sb_status status = send_once(self, client, route, &body, tried, error);
    sb_buffer_free(&body);
    if (status == SB_OK)
        status = read_answer(self, route, terms->query, tried, answer, error);
    if (terms->query->texts) /* such a request has no other wording */
        return status;
    if (status == SB_OK)
        return check_ending(self, terms, answer, tried, error);
    const sb_text *local = self->way.local.text;
    if (local)
        tried->hinted =
            tried->status == 400 && !sb_text_chat_template(local, false) ? QUIRK_RAW : 0;
    else
        tried->hinted = quirks_hinted(tried->status, sb_buffer_text(&tried->reply.body));
    return status;
}

static sb_status give_up(const negotiation *terms, const attempt *tried, endpoint_answer *answer,
                         sb_error *error) {
    bool is_requests_fault = tried->status == 400 || tried->status == 413 || tried->status == 422;
    if (!terms->keep_going || !is_requests_fault || error->status != SB_ERR_ARGUMENT)
        return error->status;
    answer->refuses_temperature = tried->hinted & QUIRK_NO_TEMPERATURE;
    answer->refusal = sb_arena_strndup(&answer->memory, error->message, strlen(error->message));
    return answer->refusal ? SB_OK : SB_FAIL_NOMEM(error);
}

sb_status negotiation_ask(negotiator *self, http_client *client, negotiation *terms,
                          endpoint_answer *answer, sb_error *error) {
    retry_history history = {0};
    sb_error before_change = {0};
    for (unsigned change = 0;; terms->quirks |= change) {
        attempt tried = {0};
        if (ask_once(self, client, terms, &tried, answer, error) == SB_OK) {
            self->has_answered = true;
            http_response_free(&tried.reply);
            return SB_OK;
        }
        answer_free(answer);
        if (change == QUIRK_RAW && tried.status == 404)
            *error = before_change; /* neither route is there, and the first message stands */
        before_change = *error;
        change = quirks_remedy(terms->quirks, tried.hinted, terms->query, terms->is_first);
        bool goes_on = change || wait_to_retry(self, &tried, &history, error);
        http_response_free(&tried.reply);
        if (!goes_on && (error->status == SB_ERR_CANCELLED || !(change = tried.last_resort)))
            return give_up(terms, &tried, answer, error);
    }
}
