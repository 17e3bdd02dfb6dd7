#include "sample/options.h"

#include "base/error.h"

#include <float.h>

#define OPTION(member, type) #member, SB_OPTION_##type, offsetof(sb_sampling, member)

const sb_sampling_option sb_sampling_options[] = {
    {OPTION(temperature, FLOAT), {0, 2}, {0, (double)FLT_MAX}, "finite and 0 or more"},
    {OPTION(top_p, FLOAT), {0, 1}, {0, 1}, "from 0 to 1"},
    {OPTION(min_p, FLOAT), {0, 1}, {0, 1}, "from 0 to 1"},
    {OPTION(top_k, UINT32), .in_api = {-1, INT32_MAX}}, /* -1 is read as 0 */
    {OPTION(frequency_penalty, FLOAT), {-2, 2}, {-2, 2}, "from -2 to 2"},
    {OPTION(presence_penalty, FLOAT), {-2, 2}, {-2, 2}, "from -2 to 2"},
    {OPTION(repetition_penalty, FLOAT),
     {0.01, 100},
     {(double)FLT_MIN, (double)FLT_MAX},
     "finite and above 0"},
    {OPTION(seed, INT64), .in_engine_words = NULL},
    {0},
};

sb_status sb_sampling_check(const sb_sampling *sampling, sb_error *error) {
    for (const sb_sampling_option *option = sb_sampling_options; option->name; option++) {
        if (option->type != SB_OPTION_FLOAT)
            continue;
        double value = (double)*(const float *)((const char *)sampling + option->offset);
        if (!(value >= option->in_engine.least && value <= option->in_engine.most))
            return SB_FAIL(error, SB_ERR_ARGUMENT, "%s must be %s, not %g", option->name,
                           option->in_engine_words, value);
    }
    return SB_OK;
}
