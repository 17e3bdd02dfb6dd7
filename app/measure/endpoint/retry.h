/* When a request that failed is sent again. The statuses and headers are those that OpenAI's client
 * goes by, but a run is worth more tries than a single call. */
#ifndef SB_MEASURE_ENDPOINT_RETRY_H
#define SB_MEASURE_ENDPOINT_RETRY_H

#include "net/http.h"

typedef enum {
    SETBACK_LASTING,  /* no try will help */
    SETBACK_DOUBTFUL, /* it may last, and tries are costly: a few are made */
    SETBACK_PASSING,
    SETBACK_QUOTA, /* it is also waited out for longer than a minute's quota lasts */
} setback;

/* `status` is the reply's own, or the one that an error in its body stands for. A host that was
 * never reached is a slip in the URL; one that was may be restarting. */
setback retry_judge(const http_response *reply, int status, bool was_reached);

/* Of one request. Start from {0}. */
typedef struct {
    unsigned retries;
    double waited;
} retry_history;

/* Plans the next try, and returns the seconds until it, or a negative number to give up. `asked` is
 * what http_retry_after() gave. */
double retry_plan(retry_history *history, setback kind, double asked);

#endif
