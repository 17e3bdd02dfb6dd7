#include "measure/statistics.h"

#include "base/util.h"
#include "files/report_values.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static double mean(const float *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)values[i];
    return sum / (double)count;
}

/* Student's t at 97.5%. Past the table, its expansion around the normal is within 0.3%. */
double statistics_student_975(size_t degrees) {
    static const double table[] = {12.706, 4.303, 3.182, 2.776, 2.571};
    if (degrees <= SB_COUNT(table))
        return table[degrees - 1];
    double n = (double)degrees;
    return NORMAL_975 + 2.3723 / n + 2.8225 / (n * n) + 2.5558 / (n * n * n);
}

estimate statistics_mean(const float *values, size_t count) {
    double centre = mean(values, count), squares = 0;
    size_t blocks = (size_t)sqrt((double)count);
    if (blocks < 2)
        return (estimate){centre, (double)NAN, (double)NAN};
    for (size_t block = 0; block < blocks; block++) {
        size_t start = block * count / blocks, end = (block + 1) * count / blocks;
        double deviation = mean(values + start, end - start) - centre;
        squares += deviation * deviation;
    }
    double margin =
        statistics_student_975(blocks - 1) * sqrt(squares / (double)(blocks * (blocks - 1)));
    return (estimate){centre, centre - margin, centre + margin};
}

estimate statistics_share(const float *values, size_t count) {
    estimate blocked = statistics_mean(values, count);
    double share = blocked.value, variance = share * (1 - share), trials = (double)count;
    double standard_error = (blocked.high - share) / NORMAL_975;
    if (standard_error > 0)
        trials = fmin(trials, variance / (standard_error * standard_error));
    return statistics_wilson(share, trials, NORMAL_975);
}

estimate statistics_wilson(double share, double trials, double quantile) {
    double variance = share * (1 - share), pull = quantile * quantile / trials;
    double centre = (share + pull / 2) / (1 + pull);
    double margin = sqrt(pull * variance + pull * pull / 4) / (1 + pull);
    return (estimate){share, fmax(0, centre - margin), fmin(1, centre + margin)};
}

json_t *statistics_json(const char *name, estimate figure) {
    return json_pack("{s:o, s+:[o, o]}", name, report_number(figure.value), name, "_interval",
                     report_number(figure.low), report_number(figure.high));
}

estimate statistics_from_json(const json_t *report, const char *name) {
    char key[64];
    snprintf(key, sizeof key, "%s_interval", name);
    const json_t *interval = json_object_get(report, key);
    return (estimate){report_get(report, name), report_item(interval, 0), report_item(interval, 1)};
}

static int compare_floats(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

void statistics_sort(float *values, size_t count) {
    qsort(values, count, sizeof *values, compare_floats);
}

double statistics_quantile(const float *sorted, size_t count, double share) {
    double position = share * (double)(count - 1);
    size_t below = (size_t)position, above = SB_MIN(below + 1, count - 1);
    double low = (double)sorted[below], high = (double)sorted[above];
    return low + (high - low) * (position - (double)below);
}

size_t statistics_argmax(const float *values, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (values[i] > values[best])
            best = i;
    return best;
}

double statistics_divergence(const float *reference, const float *logits, size_t count) {
    double reference_top = (double)reference[statistics_argmax(reference, count)];
    double top = (double)logits[statistics_argmax(logits, count)];
    double reference_total = 0, total = 0, weighted_gap = 0;
    for (size_t i = 0; i < count; i++) {
        double expected = (double)reference[i] - reference_top, actual = (double)logits[i] - top;
        double weight = exp(expected);
        reference_total += weight;
        total += exp(actual);
        weighted_gap += weight * (expected - actual);
    }
    return fmax(0, weighted_gap / reference_total + log(total / reference_total));
}

double flip_chance(double gap, double noise) {
    return noise > 0 ? erfc(gap / (noise * sqrt(M_PI))) / 2 : 0;
}
