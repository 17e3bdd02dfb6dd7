#include "measure/probe/embeddings.h"

#include "base/util.h"
#include "files/report_values.h"
#include "measure/endpoint/endpoint.h"
#include "measure/inputs/prompts.h"

#include <math.h>
#include <string.h>

enum { MOST_TEXTS = 16 };

/* Each compares a text's vector with the one that it first got alone. */
typedef enum { ALONE, BATCH, LOAD, CONDITIONS } condition;
static const char *const condition_names[] = {"alone", "batch", "load"};

typedef struct {
    uint64_t compared, differ;
    double largest_difference, least_cosine;
} tally;

typedef struct {
    endpoint *target;
    json_t *texts;
    size_t count;
    uint32_t load;
    endpoint_round first;
    tally tallies[CONDITIONS];
    uint64_t from_other_backends; /* vectors that differ, and are left out of the tallies */
} experiment;

/* Kernels and padding follow the lengths in a batch, so these run from a word to a paragraph. */
static json_t *built_in_text(const json_t *prompts, size_t index) {
    const char *own = prompt_text(json_array_get(prompts, index));
    sb_buffer text = {0};
    size_t length = 0;
    for (size_t words = 0; words <= index && own[length]; words++)
        length += 1 + strcspn(own + length + 1, " ");
    sb_buffer_append(&text, own, length);
    for (size_t other = MOST_TEXTS * 3 / 4; other <= index; other++)
        sb_buffer_printf(&text, " %s", prompt_text(json_array_get(prompts, index - other)));
    return report_take_string(&text);
}

static sb_status read_texts(experiment *self, const char *path, const observer *to,
                            sb_error *error) {
    json_t *prompts;
    SB_TRY(prompts_read(path, MOST_TEXTS, &prompts, error));
    size_t given = json_array_size(prompts);
    self->count = SB_MIN(given, (size_t)MOST_TEXTS);
    self->texts = json_array();
    for (size_t i = 0; i < self->count; i++)
        self->texts =
            report_append(self->texts, path ? json_string(prompt_text(json_array_get(prompts, i)))
                                            : built_in_text(prompts, i));
    json_decref(prompts);
    if (given > self->count)
        observer_note(to, "only the first %zu of the %zu texts are used", self->count, given);
    if (self->count < 2)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "a batch needs at least two texts in --prompts");
    return self->texts ? SB_OK : SB_FAIL_NOMEM(error);
}

static void compare(experiment *self, tally *into, size_t text, const endpoint_answer *answer,
                    size_t place) {
    const endpoint_answer *first = &self->first.answers[text];
    const double *a = first->vectors[0], *b = answer->vectors[place];
    double largest = 0, ab = 0, aa = 0, bb = 0;
    for (size_t i = 0; i < SB_MIN(first->dimensions, answer->dimensions); i++) {
        largest = fmax(largest, fabs(a[i] - b[i]));
        ab += a[i] * b[i];
        aa += a[i] * a[i];
        bb += b[i] * b[i];
    }
    if (first->dimensions != answer->dimensions ||
        (largest > 0 && !answers_share_backend(first, answer))) {
        self->from_other_backends++;
        return;
    }
    into->compared++;
    if (largest == 0)
        return;
    into->differ++;
    into->largest_difference = fmax(into->largest_difference, largest);
    into->least_cosine = fmin(into->least_cosine, ab / sqrt(aa * bb));
}

/* Request i has `size` texts, from number `start + i * size` on and round again. */
static sb_status ask(experiment *self, endpoint_round *round, size_t start, size_t size,
                     sb_error *error) {
    SB_TRY(endpoint_round_allocate(round, error));
    json_t *inputs = json_array();
    for (size_t i = 0; i < round->count; i++) {
        json_t *input = json_array();
        for (size_t k = 0; k < size; k++)
            input = report_append(input, json_deep_copy(json_array_get(
                                             self->texts, (start + i * size + k) % self->count)));
        round->queries[i] = (endpoint_query){.texts = input};
        inputs = report_append(inputs, input);
    }
    sb_status status = inputs ? endpoint_ask(self->target, round, error) : SB_FAIL_NOMEM(error);
    json_decref(inputs);
    return status;
}

static sb_status try_condition(experiment *self, condition which, size_t start, size_t requests,
                               size_t size, sb_error *error) {
    endpoint_round round = {.count = requests, .concurrency = which == LOAD ? self->load : 1};
    sb_status status = ask(self, &round, start, size, error);
    for (size_t i = 0; status == SB_OK && i < requests * size; i++)
        compare(self, &self->tallies[which], (start + i) % self->count, &round.answers[i / size],
                i % size);
    endpoint_round_free(&round);
    return status;
}

static size_t requests_in_a_round(const experiment *self) {
    return self->count + 1 + self->count / 2 + SB_MAX(self->count, (size_t)self->load);
}

/* Each round has other neighbours for a text, and another place for it. */
static sb_status run_round(experiment *self, size_t number, sb_error *error) {
    size_t count = self->count;
    SB_TRY(try_condition(self, ALONE, 0, count, 1, error));
    SB_TRY(try_condition(self, BATCH, number, 1, count, error));
    SB_TRY(try_condition(self, BATCH, number, count / 2, 2, error));
    return try_condition(self, LOAD, number, SB_MAX(count, (size_t)self->load), 1, error);
}

/* If a text alone does not repeat, that explains the other conditions too. */
static json_t *name_causes(const experiment *self) {
    json_t *causes = json_array();
    for (condition which = 0; which < CONDITIONS; which++)
        if (self->tallies[which].differ && (which == ALONE || !self->tallies[ALONE].differ))
            causes = report_append(causes, json_string(condition_names[which]));
    return self->from_other_backends ? report_append(causes, json_string("backend")) : causes;
}

static json_t *describe(const experiment *self) {
    json_t *conditions = json_array(), *causes = name_causes(self);
    for (condition which = 0; which < CONDITIONS; which++) {
        const tally *row = &self->tallies[which];
        conditions = report_append(
            conditions,
            json_pack("{s:s, s:I, s:I, s:o, s:f}", "name", condition_names[which], "compared",
                      (json_int_t)row->compared, "vectors_differ", (json_int_t)row->differ,
                      "largest_difference", report_number(row->largest_difference), "least_cosine",
                      fmax(row->least_cosine, -1)));
    }
    endpoint_facts facts = endpoint_describe(self->target);
    json_t *report = json_pack(
        "{s:b, s:o, s:o, s:s, s:s, s:o}", "deterministic", !json_array_size(causes), "causes",
        causes, "url", report_string(facts.url, strlen(facts.url)), "model", facts.model,
        "fingerprint", self->first.answers->fingerprint, "conditions", conditions);
    const report_count counts[] = {{"requests", facts.requests},
                                   {"retries", facts.retries},
                                   {"texts", self->count},
                                   {"dimensions", self->first.answers->dimensions},
                                   {"from_other_backends", self->from_other_backends},
                                   {0}};
    return report_add_counts(report, counts);
}

static sb_status investigate(experiment *self, uint32_t rounds, json_t **report, sb_error *error) {
    SB_TRY(
        endpoint_begin(self->target, self->count + rounds * requests_in_a_round(self), 0, error));
    self->first.count = self->count;
    SB_TRY(ask(self, &self->first, 0, 1, error));
    sb_status status = SB_OK;
    uint32_t finished = 0;
    while (finished < rounds && (status = run_round(self, finished, error)) == SB_OK)
        finished++;
    if (finished && !(*report = describe(self)))
        return SB_FAIL_NOMEM(error);
    return status;
}

sb_status probe_embeddings(const endpoint_options *where, const probe_options *options,
                           json_t **report, sb_error *error) {
    *report = NULL;
    experiment self = {.load = options->load};
    for (condition which = 0; which < CONDITIONS; which++)
        self.tallies[which].least_cosine = 1;
    sb_status status = read_texts(&self, options->prompts, where->observer, error);
    if (status == SB_OK)
        status = endpoint_new(where, &self.target, error);
    if (status == SB_OK)
        status = investigate(&self, options->rounds, report, error);
    endpoint_round_free(&self.first);
    endpoint_free(self.target);
    json_decref(self.texts);
    return status;
}
