#include "cli/fliprate.h"

#include "measure/statistics.h"

#include <math.h>
#include <stdio.h>

static double number(const json_t *value) {
    return json_is_number(value) ? json_number_value(value) : (double)NAN;
}

/* Prints nothing for a figure that is not known. `unit` is "%" or "". */
static void print_estimate(const json_t *report, const char *name, const char *label,
                           const char *unit, const char *meaning) {
    estimate figure = statistics_from_json(report, name);
    double scale = *unit ? 100 : 1, value = scale * figure.value;
    double low = scale * figure.low, high = scale * figure.high;
    if (isnan(value))
        return;
    if (isnan(low))
        report_row(label, "%.3g%s%s", value, unit, meaning);
    else if (isnan(high))
        report_row(label, "%.3g%s%s (95%%: from %.3g%s up)", value, unit, meaning, low, unit);
    else
        report_row(label, "%.3g%s%s (95%%: %.3g%s to %.3g%s)", value, unit, meaning, low, unit,
                   high, unit);
}

static void print_side(const char *label, const json_t *side) {
    report_row(label, "%s, %s%s", report_text(side, "model"), report_text(side, "dtype"),
               sb_json_is_text(json_object_get(side, "numerics"), "drift") ? ", drift" : "");
}

static void print_setup(const json_t *report) {
    double tokens = report_get(report, "tokens"), groups = report_get(report, "groups");
    if (report_text(report, "url")) {
        report_row("endpoint", "%s, %s", report_text(report, "url"), report_text(report, "model"));
        report_row("compared", "%.0f tokens, in %.0f runs of %.0f prompts", tokens,
                   report_get(report, "runs"), groups);
        if (json_is_true(json_object_get(report, "only_seeded")))
            report_row("", "sampled with one seed, since there is no temperature 0");
        if (report_get(report, "pairs_across_backends") > 0)
            report_row("backends", "%.0f of %.0f pairs came from two, whose differences count too",
                       report_get(report, "pairs_across_backends"), report_get(report, "pairs"));
    } else if (report_text(report, "model")) {
        print_side("model", report);
        print_side("against", json_object_get(report, "against"));
        report_row("compared", "%.0f tokens, in %.0f windows of %.0f", tokens, groups,
                   report_get(report, "window"));
    } else {
        report_row("compared", "%.0f tokens, in %.0f groups", tokens, groups);
    }
}

/* The first token by which half of the pairs have parted. */
static void print_survival(const json_t *steps) {
    size_t i = 0;
    while (i + 1 < json_array_size(steps) &&
           number(json_array_get(json_array_get(steps, i), 1)) > 0.5)
        i++;
    const json_t *step = json_array_get(steps, i);
    report_row("survival", "%.3g%% of pairs still agree after %.0f tokens",
               100 * number(json_array_get(step, 1)), number(json_array_get(step, 0)));
}

void fliprate_print(const json_t *report) {
    print_setup(report);
    putchar('\n');
    print_estimate(report, "gap_density", "gap density f(0)", "", "");
    print_estimate(report, "gap_error", "gap error", "", " logits");
    print_estimate(report, "predicted_rate", "predicted flips", "%", " of tokens");
    char meaning[64];
    snprintf(meaning, sizeof meaning, " of tokens, %.0f in all", report_get(report, "flips"));
    print_estimate(report, "measured_rate", "measured flips", "%", meaning);
    print_estimate(report, "ratio", "predicted/measured", "", "");

    putchar('\n');
    print_survival(json_object_get(json_object_get(report, "survival"), "measured"));
    snprintf(meaning, sizeof meaning, " for %.0f tokens", report_get(report, "length"));
    print_estimate(report, "flake_rate", "flake rate", "%", meaning);
    print_estimate(report, "predicted_flake_rate", "", "%", " predicted");

    const json_t *fit = json_object_get(report, "background_fit");
    if (fit) {
        putchar('\n');
        print_estimate(report, "background_temperature", "background temp.", "", "");
        report_row("", "on %s, at a KS distance of %.2g", report_text(fit, "reference"),
                   report_get(fit, "distance"));
    }

    json_t *warnings = json_object_get(report, "warnings");
    for (void *at = json_object_iter(warnings); at; at = json_object_iter_next(warnings, at))
        printf("\nWarning: %s\n", json_string_value(json_object_iter_value(at)));
}
