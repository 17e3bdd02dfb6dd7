#include "measure/speed/speed.h"

#include "base/machine.h"
#include "base/util.h"
#include "files/report_values.h"

#include <string.h>

estimate speed_median(const float *rates, uint32_t count) {
    float sorted[SPEED_MAX_REPEAT];
    memcpy(sorted, rates, count * sizeof *rates);
    statistics_sort(sorted, count);
    return (estimate){statistics_quantile(sorted, count, 0.5), (double)sorted[0],
                      (double)sorted[count - 1]};
}

static json_t *rates_json(const char *median_name, const char *runs_name, const float *rates,
                          uint32_t count) {
    json_t *runs = json_array();
    for (uint32_t i = 0; i < count; i++)
        runs = report_append(runs, report_number((double)rates[i]));
    return json_pack("{s:o, s:o}", median_name, report_number(speed_median(rates, count).value),
                     runs_name, runs);
}

json_t *speed_json(const benchmark *bench) {
    const model_session *session = &bench->session;
    const workload *work = &bench->work;
    const sb_model_info *model = sb_model_describe(session->model);
    const sb_engine_info *engine = sb_engine_describe(session->engine);
    json_t *report = json_pack(
        "{s:o, s:s, s:s, s:s}", "model", report_string(session->name, strlen(session->name)),
        "dtype", model->dtype, "numerics", engine->numerics, "kernels", engine->kernels);
    report = report_merge(report, rates_json("prefill_tokens_per_s", "prefill_runs",
                                             bench->prefill_rates, bench->repeat));
    report = report_merge(report, rates_json("decode_tokens_per_s", "decode_runs",
                                             bench->decode_rates, bench->repeat));
    report = report_merge(report,
                          json_pack("{s:o, s:o}", "temperature", report_number(work->temperature),
                                    "top_p", report_number(work->top_p)));
    const report_count counts[] = {
        {"threads", engine->options.compute.threads},
        {"prompt", work->prompt},
        {"generate", work->generate},
        {"parallel", work->parallel},
        {"depth", work->depth},
        {"repeat", bench->repeat},
        {"speculate", (uint64_t)SB_MAX(engine->options.speculate, 0)},
        {"prefill_cached_tokens", bench->prefill_cache_hits},
        {"peak_resident_bytes", sb_machine_peak_memory()},
        {"weight_bytes", model->weight_bytes},
        {"kv_bytes_in_use", bench->peak_kv_bytes},
        {0},
    };
    return report_add_counts(report, counts);
}
