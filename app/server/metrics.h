/* What /metrics reports, in Prometheus's text format. */
#ifndef SB_SERVER_METRICS_H
#define SB_SERVER_METRICS_H

#include "base/buffer.h"
#include "net/httpd/httpd.h"
#include "samebits/engine.h"
#include "server/recorder.h"

enum { HISTOGRAM_BOUNDS = 18 };

/* Of seconds. Start from {0}. */
typedef struct {
    uint64_t counts[HISTOGRAM_BOUNDS + 1];
    double sum;
} histogram;

void histogram_observe(histogram *into, double seconds);

typedef struct {
    uint64_t requests_in_progress;
    uint64_t requests_preparing; /* not yet submitted to the engine */
    uint64_t stalled_streams;
    histogram request_seconds, first_token_seconds, token_seconds;
} metrics;

/* `audit` may be NULL. */
void metrics_write(sb_buffer *text, const metrics *server, sb_engine *engine, const httpd *http,
                   const recorder *audit);

#endif
