#include "measure/endpoint/retry.h"

#include <math.h>
#include <string.h>

enum { DOUBTFUL_RETRIES = 2, RETRIES = 6 };

static const double FIRST_WAIT = 0.25, LONGEST_BACKOFF = 8, QUOTA_PATIENCE = 120;

setback retry_judge(const http_response *reply, int status, bool was_reached) {
    const char *advice = http_header(reply, "x-should-retry");
    if (advice && strcmp(advice, "false") == 0)
        return SETBACK_LASTING;
    if (reply->fault == HTTP_FAULT_BROKEN)
        return SETBACK_PASSING;
    if (reply->fault && !was_reached)
        return SETBACK_LASTING;
    if (reply->fault)
        return reply->fault == HTTP_FAULT_SILENT ? SETBACK_DOUBTFUL : SETBACK_PASSING;
    if (status == 429)
        return SETBACK_QUOTA;
    bool is_advised = advice && strcmp(advice, "true") == 0;
    return is_advised || status == 408 || status == 409 || status >= 500 ? SETBACK_PASSING
                                                                         : SETBACK_LASTING;
}

double retry_plan(retry_history *history, setback kind, double asked) {
    static const unsigned most[] = {[SETBACK_DOUBTFUL] = DOUBTFUL_RETRIES,
                                    [SETBACK_PASSING] = RETRIES,
                                    [SETBACK_QUOTA] = RETRIES};
    double seconds =
        asked >= 0 ? asked : fmin(ldexp(FIRST_WAIT, (int)history->retries), LONGEST_BACKOFF);
    if (history->retries >= most[kind]) {
        /* Short waits that have not helped grow, or they would come by the thousand. */
        seconds = fmax(seconds, fmin(history->waited / 8, LONGEST_BACKOFF));
        if (kind != SETBACK_QUOTA || seconds <= 0 || history->waited >= QUOTA_PATIENCE)
            return -1;
    }
    if (seconds > HTTP_LONGEST_WAIT_SECONDS)
        return -1;
    history->retries++;
    history->waited += seconds;
    return seconds;
}
