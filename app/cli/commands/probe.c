#include "measure/probe/probe.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/excerpt.h"
#include "cli/measure_flags.h"
#include "cli/terminal.h"
#include "measure/probe/embeddings.h"

#include <math.h>
#include <string.h>

enum { MOST_ROUNDS = 250 };
enum { MOST_TREES = 2, MOST_TREE_LINES = 8, MOST_BRANCHES = 4, MOST_BACKENDS = 4 };

static void print_verdict(const json_t *report) {
    bool drifts = !json_is_true(json_object_get(report, "deterministic"));
    double distinct = report_get(report, "distinct_completions");
    if (!drifts)
        printf("No drift in %.0f requests.\n", report_get(report, "requests"));
    else if (distinct > 1)
        printf("It drifts: one request got %.0f different answers.\n", distinct);
    else
        puts("It drifts: the text held, but the logprobs differ.");
    if (!json_is_true(json_object_get(report, "logprobs")))
        puts("Without logprobs this rests on the text alone, which hides small drift.");
    if (json_is_true(json_object_get(report, "only_seeded")))
        puts("There is no temperature 0 here, so only requests with a seed were judged.");
    if (drifts)
        putchar('\n');

    size_t i;
    const json_t *entry;
    json_array_foreach (json_object_get(report, "evidence"), i, entry) {
        const json_t *verdict = json_object_get(entry, "verdict");
        if (!sb_json_is_text(verdict, "not shown"))
            printf("%s: %s\n  %s\n", sb_json_is_text(verdict, "named") ? "Cause" : "Suspected",
                   report_text(entry, "cause"), report_text(entry, "summary"));
    }
    if (drifts && json_array_size(json_object_get(report, "causes")) == 0)
        puts("Too few answers differ to name a cause. Try more --rounds or --max-tokens.");
}

static void print_conditions(const json_t *report) {
    bool has_logprobs = json_is_true(json_object_get(report, "logprobs"));
    printf("\ncondition  compared  text differs%s\n",
           has_logprobs ? "  only logprobs  largest difference" : "");
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(report, "conditions"), i, row) {
        printf("%-9s %9.0f %13.0f", report_text(row, "name"), report_get(row, "compared"),
               report_get(row, "text_differs"));
        if (!isnan(report_get(row, "largest_difference")))
            printf(" %14.0f %19.2g", report_get(row, "only_logprobs_differ"),
                   report_get(row, "largest_difference"));
        putchar('\n');
    }
}

static void print_flips(const json_t *flips) {
    const char *unit = report_text(flips, "unit");
    double seen = report_get(flips, "seen"), compared = report_get(flips, "compared");
    if (seen > 0)
        report_row("flips", "%.0f in %.0f %ss before diverging: %.2g a %s", seen, compared, unit,
                   report_get(flips, "rate"), unit);
    else
        report_row("flips", "none in %.0f %ss: under %.2g a %s on these prompts (95%%)", compared,
                   unit, report_get(flips, "upper_bound"), unit);
}

static void print_backends(const json_t *backends) {
    size_t count = json_array_size(backends);
    for (size_t i = 0; i < count && i < MOST_BACKENDS; i++) {
        const json_t *entry = json_array_get(backends, i);
        const json_t *fingerprint = json_object_get(entry, "fingerprint");
        excerpt name = excerpt_start(fingerprint, EXCERPT_MOST_CHARACTERS);
        const char *shown = json_string_length(fingerprint) ? name.text : "none";
        const json_t *provider = json_object_get(entry, "provider");
        char rules[48] = "";
        if (json_object_get(entry, "text_rules"))
            snprintf(rules, sizeof rules, ", text rules %.0f", report_get(entry, "text_rules"));
        if (count == 1)
            report_row("fingerprint", "%s throughout", shown);
        else
            report_row(i ? "" : "fingerprints", "%s of %s%s%s%s: %.0f answers", shown,
                       excerpt_start(json_object_get(entry, "model"), 40).text,
                       provider ? " at " : "", provider ? excerpt_start(provider, 40).text : "",
                       rules, report_get(entry, "answers"));
    }
    if (count > MOST_BACKENDS)
        report_row("", "and %zu more", count - MOST_BACKENDS);
}

static void print_split(const json_t *node, const char *unit, int indent, int *lines_left) {
    const json_t *branches = json_object_get(node, "branches"), *branch;
    if (!branches || *lines_left <= 0)
        return;
    printf("%*sat %s %.0f", indent, "", unit, report_get(node, "at"));
    if (json_string_length(json_object_get(node, "text")))
        terminal_printf(stdout, ", after %s", excerpt_end(json_object_get(node, "text"), 32).text);
    putchar('\n');
    size_t i;
    json_array_foreach (branches, i, branch) {
        if (i == MOST_BRANCHES) {
            printf("%*s  and %zu more\n", indent, "", json_array_size(branches) - i);
            break;
        }
        const json_t *text = json_object_get(branch, "text");
        terminal_printf(stdout, "%*s  %.0f %s%s", indent, "", report_get(branch, "count"),
                        json_string_length(text) ? "went on with " : "stopped",
                        json_string_length(text) ? excerpt_start(text, 32).text : "");
        const char *name, *separator = " (";
        const json_t *count;
        json_object_foreach (json_object_get(branch, "conditions"), name, count) {
            printf("%s%s %.0f", separator, name, json_number_value(count));
            separator = ", ";
        }
        puts(")");
        *lines_left -= 2;
        print_split(branch, unit, indent + 4, lines_left);
    }
}

static void print_trees(const json_t *trees) {
    size_t i, split = 0;
    const json_t *entry;
    json_array_foreach (trees, i, entry) {
        if (report_get(entry, "distinct") < 2 || ++split > MOST_TREES)
            continue;
        const json_t *kind = json_object_get(entry, "kind");
        terminal_printf(stdout, "\n%s%s: %.0f distinct in %.0f answers\n",
                        excerpt_start(json_object_get(entry, "prompt"), 48).text,
                        sb_json_is_text(kind, "tagged")   ? " behind a tag"
                        : sb_json_is_text(kind, "seeded") ? " with a seed"
                                                          : "",
                        report_get(entry, "distinct"), report_get(entry, "answers"));
        int lines_left = MOST_TREE_LINES;
        print_split(json_object_get(entry, "tree"), report_text(entry, "unit"), 2, &lines_left);
    }
    if (split > MOST_TREES)
        printf("\n--html and --json have these trees in full, and %zu more.\n", split - MOST_TREES);
}

static void print_report(const json_t *report) {
    print_verdict(report);
    print_conditions(report);
    putchar('\n');
    print_flips(json_object_get(report, "flips"));
    print_backends(json_object_get(report, "backends"));
    print_trees(json_object_get(report, "trees"));
}

static void print_embeddings_report(const json_t *report) {
    static const char *const meanings[][2] = {
        {"alone", "Even a text that is sent alone gets different vectors."},
        {"batch", "A text's vector depends on the other texts in its request."},
        {"load", "A text's vector depends on the other requests in flight."},
        {"backend", "Different models or machines answer, and their vectors differ."},
    };
    if (json_is_true(json_object_get(report, "deterministic")))
        printf("No drift in %.0f requests.\n", report_get(report, "requests"));
    else
        puts("It drifts: one text got different vectors.\n");
    size_t i;
    const json_t *entry;
    json_array_foreach (json_object_get(report, "causes"), i, entry)
        for (size_t k = 0; k < SB_COUNT(meanings); k++)
            if (sb_json_is_text(entry, meanings[k][0]))
                printf("Cause: %s\n  %s\n", meanings[k][0], meanings[k][1]);
    puts("\ncondition  compared  vectors differ  largest difference  least cosine");
    json_array_foreach (json_object_get(report, "conditions"), i, entry)
        printf("%-9s %9.0f %15.0f %19.2g %13.9f\n", report_text(entry, "name"),
               report_get(entry, "compared"), report_get(entry, "vectors_differ"),
               report_get(entry, "largest_difference"), report_get(entry, "least_cosine"));
}

static probe_options settings = {.rounds = 3, .load = 16, .max_tokens = 64};
static bool of_embeddings;

/* Servers share no code for a chat request to an embedder. */
static bool suggests_an_embedder(const sb_error *refusal) {
    const char *model = measuring.endpoint.local.model;
    return refusal->status == SB_ERR_ARGUMENT &&
           (strcasestr(refusal->message, "embed") || (model && strcasestr(model, "embed")) ||
            strcasestr(refusal->message, "not support chat"));
}

static int run(const arguments *given) {
    settings.prompts = measuring.prompts;
    exit_status settled = measure_flags_settle(given->operands[0], measuring.prompts);
    if (settled != EXIT_OK)
        return settled;

    json_t *report;
    sb_error error;
    const char *route = strstr(given->operands[0], "/embeddings");
    of_embeddings |= route && strchr("/?", route[strlen("/embeddings")]);
    if (of_embeddings && (measuring.html || measuring.endpoint.raw || settings.text_only))
        return report_bad_input("--html, --raw and --no-logprobs are not for embeddings");
    sb_status status = (of_embeddings ? probe_embeddings : probe_run)(&measuring.endpoint,
                                                                      &settings, &report, &error);
    if (status != SB_OK && !report && !of_embeddings && suggests_an_embedder(&error)) {
        report_note("%s", error.message);
        report_note("probing its embeddings instead, as with --embeddings%s",
                    measuring.html ? ", for which there is no --html page" : "");
        measuring.html = NULL;
        of_embeddings = true;
        status = probe_embeddings(&measuring.endpoint, &settings, &report, &error);
    }
    bool drifts = json_is_false(json_object_get(report, "deterministic"));
    exit_status shown = measure_report(
        status, &error, report, of_embeddings ? print_embeddings_report : print_report, "probe");
    return shown == EXIT_OK && drifts ? EXIT_DIFFERENT : (int)shown;
}

static const option options[] = {
    {"rounds", "N", "how often to ask four prompts under every condition (default 3)",
     .count = &settings.rounds, .min = 1, .max = MOST_ROUNDS},
    {"load", "N", "the number of requests in flight under load (default 16)",
     .count = &settings.load, .min = 2, .max = ENDPOINT_MOST_CONCURRENCY},
    {"max-tokens", "N", "the longest answer (default 64)", .count = &settings.max_tokens, .min = 1},
    {"no-logprobs", NULL, "compare only the text of the answers", .flag = &settings.text_only},
    {"embeddings", NULL,
     "compare the vectors of texts alone, in batches and under load (default: if the model turns "
     "out to be an embedder)",
     .flag = &of_embeddings},
    {"model", "NAME", "the model to ask for (default: the first that the server lists)",
     .letter = 'm', .text = &measuring.endpoint.local.model},
    MEASURE_PROMPTS_OPTION,
    MEASURE_HTML_OPTION,
    {0},
};

const usage probe_usage = {
    .name = "probe",
    .summary = "Find out whether an endpoint drifts, and why",
    .synopsis = "probe [OPTIONS] URL",
    .about =
        "Finds out whether an OpenAI-compatible endpoint repeats its answers, and if not, "
        "why they diverge. It asks each prompt alone and under load, with a cold and a warm "
        "cache, streamed and "
        "whole, and sampled with a seed. It exits with 1 if any text, logprob or vector differs.",
    .example = "samebits probe http://localhost:8000/v1 --html probe.html",
    .options = options,
    .shared_options = measure_options,
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
