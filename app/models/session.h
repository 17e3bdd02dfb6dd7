/* From plain settings to a model that answers. */
#ifndef SB_MODELS_SESSION_H
#define SB_MODELS_SESSION_H

#include "models/adapters.h"

enum { OPTION_MOST_TEXTS = 16 };

/* The values of an option that may be repeated. */
typedef struct {
    const char *items[OPTION_MOST_TEXTS];
    size_t count;
} option_texts;

/* Zeroed means the defaults, but for `model`. */
typedef struct {
    const char *model;           /* as hub_resolve() takes it */
    const char *chat_template;   /* the path of a template that replaces the model's */
    const char *template_source; /* such a template itself, used if there is no path */
    const char *draft;           /* a draft model, named like `model` */
    const char *device;          /* as sb_gpu_open() takes it */
    option_texts loras;          /* as adapters_add_named() takes them */
    int dtype, draft_dtype;      /* sb_dtype */
    int numerics;                /* sb_numerics */
    int isa;                     /* sb_isa */
    uint32_t context, threads, max_batch, prefill_chunk, kv_tokens, speculate, gpu_layers;
    bool no_prefix_cache;
    bool speculate_given;       /* then a `speculate` of 0 means none */
    bool gpu_layers_given;      /* likewise */
    bool picks_adapters;        /* requests do; otherwise one of `loras` answers them all */
    bool tokenizer_is_optional; /* for work on token ids alone */
    bool for_older_rules;       /* to go on with work of text rules 1, under its default context */
    bool records_full_path;     /* so that `verify` finds a local model from any folder */
    sb_openai_options service;  /* its name and limits; the session fills in the rest */
    sb_host *host;              /* NULL for a model that is alone */
    const observer *observer;
} model_settings;

enum { MODEL_LIST_MOST = 16 };

/* There is always one, though it may name no model. */
typedef struct {
    model_settings items[MODEL_LIST_MOST];
    size_t count;
} model_list;

sb_compute_options model_compute_options(const model_settings *settings);

/* Opens the GPU, if there is to be one. */
sb_status model_weight_options(const model_settings *settings, sb_model_options *out,
                               sb_error *error);

/* How far to load. Each stage includes those before it. */
typedef enum { SESSION_TEXT, SESSION_MODEL, SESSION_ENGINE, SESSION_SERVICE } session_stage;

typedef struct {
    hub_model source; /* of the base, if the model is an adapter */
    char *name; /* what replies call the model: "owner/name", or the last part of a local path */
    char *chat_template; /* NULL unless it replaces the model's */
    sb_text *text;
    sb_model *model;
    sb_model *draft;     /* NULL without one */
    sb_text *draft_text; /* until the engine has compared the vocabularies */
    sb_engine *engine;   /* has no thread of its own until sb_engine_start() */
    sb_openai *service;

    model_adapter *adapter;  /* NULL unless the model is one */
    model_adapter *adapters; /* those that requests pick, each with a service */
    char fingerprint[SB_FINGERPRINT_SIZE];
} model_session;

/* Downloads the model if need be, and loads it. A failure leaves *session zeroed. */
sb_status session_open(const model_settings *settings, session_stage stage, model_session *session,
                       sb_error *error);

/* The stages after SESSION_MODEL, for a caller that sizes the engine by the model. */
sb_status session_add_engine(model_session *session, const model_settings *settings,
                             sb_error *error);
sb_status session_add_service(model_session *session, const model_settings *settings,
                              sb_error *error);

/* What a request can pick: a session's model, or one of its adapters. */
typedef struct {
    const char *name, *fingerprint;
    const model_session *session;
    sb_catalog_entry entry;
} session_member;

enum { SESSION_MOST_MEMBERS = 1 + OPTION_MOST_TEXTS };

/* After SESSION_SERVICE: the model, and then the adapters of `settings`. Returns their count. */
size_t session_list_members(const model_session *session, const model_settings *settings,
                            session_member members[SESSION_MOST_MEMBERS]);

/* For sb_request. NULL unless the model is an adapter. */
static inline const sb_adapter *session_adapter(const model_session *session) {
    return session->adapter ? session->adapter->weights : NULL;
}

/* After SESSION_SERVICE: the service of the adapter that a record names, which is loaded the first
 * time. */
sb_status session_find_adapter(model_session *session, const model_settings *settings,
                               const char *source, sb_openai **service, sb_error *error);

/* From SESSION_MODEL on. It refuses a model of another kind, and names the commands for that. */
sb_status session_require_kind(const model_session *session, sb_model_kind wanted, sb_error *error);

/* Free every job and exchange first. A zeroed session is allowed. */
void session_close(model_session *session);

#endif
