/* What /metrics reports, in Prometheus's text format. */
#ifndef SB_SERVER_METRICS_H
#define SB_SERVER_METRICS_H

#include "base/buffer.h"
#include "models/lineup.h"
#include "net/httpd/httpd.h"
#include "server/recorder.h"

enum { HISTOGRAM_BOUNDS = 18 };

/* Of seconds. Start from {0}. */
typedef struct {
    uint64_t counts[HISTOGRAM_BOUNDS + 1];
    double sum;
} histogram;

typedef enum { REQUEST_SECONDS, FIRST_TOKEN_SECONDS, TOKEN_SECONDS, DURATIONS } duration_kind;

typedef struct {
    const session_member *member;
    char *label; /* model="NAME" */
    histogram durations[DURATIONS];
} model_metrics;

typedef struct {
    uint64_t requests_in_progress;
    uint64_t requests_preparing; /* not yet submitted to an engine */
    uint64_t stalled_streams;
    model_metrics *models;
    size_t model_count;
} metrics;

/* `models` is borrowed. Free *self whatever the result. */
sb_status metrics_init(metrics *self, const model_lineup *models, sb_error *error);
void metrics_free(metrics *self);

/* `service` is one of the lineup's. */
void metrics_observe(metrics *self, const sb_openai *service, duration_kind kind, double seconds);

/* `audit` may be NULL. */
void metrics_write(sb_buffer *text, const metrics *server, const httpd *http,
                   const recorder *audit);

#endif
