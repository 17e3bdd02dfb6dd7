/* From the model flags to something that answers, for every command that loads a model. */
#ifndef SB_MODELS_SESSION_H
#define SB_MODELS_SESSION_H

#include "cli/model_flags.h"
#include "models/hub/hub.h"
#include "samebits/openai.h"

/* How far to load. Each stage includes those before it. */
typedef enum { SESSION_TEXT, SESSION_MODEL, SESSION_ENGINE, SESSION_SERVICE } session_stage;

typedef struct {
    hub_model source;
    char *name; /* what replies call the model: "owner/name", or the last part of a local path */
    char *chat_template; /* NULL unless it replaces the model's */
    sb_text *text;
    sb_model *model;
    sb_engine *engine; /* has no thread of its own until sb_engine_start() */
    sb_openai *service;
} model_session;

/* Resolves -m, downloading if need be, and loads. A failure is reported, and leaves *session
 * zeroed. */
exit_status session_open(const model_flags *flags, session_stage stage, model_session *session);

/* The same with the source of a template, or NULL, for when the flags name no file of one. */
exit_status session_open_with_template(const model_flags *flags, const char *chat_template,
                                       session_stage stage, model_session *session);

/* Opens a service to go on with work that was stored under text rules 1, whose default context was
 * not the model's own. */
exit_status session_open_for_older_rules(const model_flags *flags, model_session *session);

/* The last two stages, one at a time, for a caller with sizes or limits to set. The model's name,
 * source, dtype and template are filled in where `options` leaves them zero. */
exit_status session_add_engine(model_session *session, const model_flags *flags);
exit_status session_add_service(model_session *session, const model_flags *flags,
                                sb_openai_options options);

/* Free every job and exchange first. A zeroed session is allowed. */
void session_close(model_session *session);

#endif
