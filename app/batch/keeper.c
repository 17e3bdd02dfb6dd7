#include "batch/keeper.h"

#include "base/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool batch_line_is_older(const json_t *line) {
    return sb_json_member(line, "response") && !sb_json_member(line, "engine");
}

static const json_t *body_of(const json_t *line) {
    return sb_json_member(sb_json_member(line, "response"), "body");
}

static int status_of(const json_t *line) {
    return (int)json_integer_value(sb_json_member(sb_json_member(line, "response"), "status_code"));
}

/* A torn line may end anywhere, and after a power cut in zeros. */
static sb_status check_start(const batch_request *request, const batch_earlier_line *line) {
    sb_buffer start = {0};
    batch_line_append_start(&start, request);
    size_t length = SB_MIN(strcspn(line->text, "\r\n"), start.length);
    bool is_same = strncmp(line->text, sb_buffer_text(&start), length) == 0;
    sb_status status = start.failed ? SB_ERR_NOMEM : is_same ? SB_OK : SB_ERR_FORMAT;
    sb_buffer_free(&start);
    return status;
}

/* With no answer before it, nothing tells which fingerprint its id hashes, and nothing is kept. */
static sb_status check_lone_torn_line(const batch_request *request,
                                      const batch_earlier_line *line) {
    size_t id_at = strlen("{\"id\":\"batch_req_");
    batch_request any = *request;
    if (line->length > id_at)
        memcpy(any.id, line->text + id_at,
               SB_MIN(strspn(line->text + id_at, "0123456789abcdef"), strlen(any.id)));
    return check_start(&any, line);
}

static sb_status check_id(batch_keeper *keeper, const batch_request *request,
                          const batch_earlier_line *line) {
    sb_status status = check_start(request, line);
    bool is_older = batch_line_is_older(line->outline);
    const char *stated = report_text(body_of(line->outline), "system_fingerprint");
    if (is_older && stated)
        snprintf(keeper->older_fingerprint, sizeof keeper->older_fingerprint, "%s", stated);
    if (status != SB_ERR_FORMAT || request->error_code || (line->outline && !is_older))
        return status;
    if (!line->outline && !keeper->older_fingerprint[0])
        return keeper->has_todays_lines ? status : check_lone_torn_line(request, line);
    /* A refusal does not say which fingerprint its id hashes. */
    if (is_older && !keeper->older_fingerprint[0])
        return json_equal(json_object_get(line->outline, "custom_id"), request->custom_id)
                   ? SB_OK
                   : SB_ERR_FORMAT;
    batch_request older = *request;
    return batch_request_identify(&older, keeper->older_fingerprint) ? check_start(&older, line)
                                                                     : SB_ERR_NOMEM;
}

static exit_status check_name(const batch_keeper *keeper, const batch_earlier_line *line,
                              const char *name) {
    if (!name || strcmp(name, keeper->engine->name) == 0)
        return EXIT_OK;
    return report_bad_input("%s:%" PRIu64 " is from a model named %s, and this one is named %s: "
                            "--resume needs the same name",
                            line->file, line->number, name, keeper->engine->name);
}

static exit_status check_engine(const batch_keeper *keeper, const batch_earlier_line *line) {
    const json_t *engine = sb_json_member(line->outline, "engine");
    json_int_t context = json_integer_value(json_object_get(engine, "context"));
    json_int_t rules = json_integer_value(json_object_get(engine, "text_rules"));
    if (rules != SB_TEXT_RULES)
        return report_bad_input("%s:%" PRIu64 " has text rules %" JSON_INTEGER_FORMAT
                                ", and this release has %d: resume it with the one that began it",
                                line->file, line->number, rules, SB_TEXT_RULES);
    if (context != keeper->engine->context)
        return report_bad_input("%s:%" PRIu64 " was computed with --context %" JSON_INTEGER_FORMAT
                                ", and this run has %u: --resume needs the same",
                                line->file, line->number, context, keeper->engine->context);
    return check_name(keeper, line, report_text(engine, "name"));
}

static exit_status refuse_older(const batch_recheck *recheck, const char *why) {
    return report_bad_input("%s:%" PRIu64 " is not what this release answers (%s): finish the "
                            "batch with release " SB_RULES_1_RELEASE ", or start it again with "
                            "--overwrite",
                            recheck->file, recheck->number, why);
}

/* The fingerprint is compared last, so an answer that differs in that alone is today's. */
static exit_status judge_verdict(const batch_recheck *recheck, const sb_reply *reply) {
    json_t *verdict;
    if (sb_json_parse(reply->body.bytes, reply->body.length, &verdict, NULL) != SB_OK)
        return report_no_memory();
    const json_t *result = json_object_get(verdict, "result");
    bool is_kept = sb_json_is_text(result, "match") ||
                   (sb_json_is_text(result, "tokens_match") &&
                    sb_json_is_text(json_object_get(verdict, "field"), "system_fingerprint"));
    sb_buffer why = {0};
    if (report_text(verdict, "field"))
        sb_buffer_printf(&why, "its %s differs", report_text(verdict, "field"));
    exit_status status =
        is_kept ? EXIT_OK
                : refuse_older(recheck, why.length ? why.bytes : "it cannot be computed again");
    sb_buffer_free(&why);
    json_decref(verdict);
    return status;
}

static exit_status finish_oldest(batch_keeper *keeper) {
    batch_recheck *recheck = &keeper->rechecks[keeper->finished++ % BATCH_RECHECKS];
    sb_reply reply;
    do
        reply = sb_exchange_wait(recheck->exchange);
    while (!reply.done);
    exit_status status = EXIT_OK;
    if (batch_reply_lacked_memory(&reply))
        status = report_no_memory();
    else if (reply.status != recheck->status)
        status = refuse_older(recheck, reply.status == 200 ? "its request is accepted"
                                                           : reply.error_message);
    else if (reply.status == 200)
        status = judge_verdict(recheck, &reply);
    sb_exchange_free(recheck->exchange);
    return status;
}

/* An answer is verified. A failure has nothing to compare but its status, so it is tried again. */
static sb_status start_exchange(const batch_keeper *keeper, const batch_request *request,
                                const batch_earlier_line *line, sb_exchange **exchange) {
    if (status_of(line->outline) != 200)
        return batch_request_start(request, keeper->service, exchange, NULL);
    sb_buffer pair = {0};
    sb_buffer_append_text(&pair, "{\"input\":");
    batch_request_append(&pair, request);
    sb_buffer_append_text(&pair, ",\"output\":");
    sb_buffer_append(&pair, line->text, line->length);
    sb_buffer_append_byte(&pair, '}');
    sb_status status = pair.failed ? SB_ERR_NOMEM
                                   : sb_exchange_start(keeper->service, "/v1/verify", pair.bytes,
                                                       pair.length, NULL, exchange, NULL);
    sb_buffer_free(&pair);
    return status;
}

static exit_status start_recheck(batch_keeper *keeper, const batch_request *request,
                                 const batch_earlier_line *line) {
    if (!keeper->started)
        report_note("%s is from release " SB_RULES_1_RELEASE ", so its lines are computed again "
                    "before they are kept",
                    line->file);
    exit_status status = check_name(keeper, line, report_text(body_of(line->outline), "model"));
    if (status == EXIT_OK && keeper->started - keeper->finished == BATCH_RECHECKS)
        status = finish_oldest(keeper);
    if (status != EXIT_OK)
        return status;
    batch_recheck *recheck = &keeper->rechecks[keeper->started % BATCH_RECHECKS];
    *recheck = (batch_recheck){NULL, line->file, line->number, status_of(line->outline)};
    if (start_exchange(keeper, request, line, &recheck->exchange) != SB_OK)
        return report_no_memory();
    keeper->started++;
    return EXIT_OK;
}

exit_status batch_keeper_take(batch_keeper *keeper, const batch_request *request,
                              const batch_earlier_line *line, exit_status *outcome) {
    sb_status belongs = check_id(keeper, request, line);
    if (belongs == SB_ERR_NOMEM)
        return report_no_memory();
    if (belongs != SB_OK)
        return report_bad_input("%s:%" PRIu64 " is not the result of input line %" PRIu64
                                " on this model: --resume needs the same requests, model, --dtype "
                                "and template",
                                line->file, line->number, request->line);
    if (!line->outline)
        return EXIT_OK;
    *outcome = batch_line_outcome(&(sb_reply){.status = status_of(line->outline)});
    if (request->error_code)
        return EXIT_OK;
    keeper->has_todays_lines |= !batch_line_is_older(line->outline);
    return batch_line_is_older(line->outline) ? start_recheck(keeper, request, line)
                                              : check_engine(keeper, line);
}

exit_status batch_keeper_finish(batch_keeper *keeper) {
    exit_status status = EXIT_OK;
    while (status == EXIT_OK && keeper->finished < keeper->started)
        status = finish_oldest(keeper);
    return status;
}

void batch_keeper_free(batch_keeper *keeper) {
    while (keeper->finished < keeper->started)
        sb_exchange_free(keeper->rechecks[keeper->finished++ % BATCH_RECHECKS].exchange);
}
