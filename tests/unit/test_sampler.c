#include "base/random.h"
#include "base/util.h"
#include "sample/draw.h"
#include "sample/ranking.h"
#include "sample/sampler.h"
#include "support/testing.h"

#include <math.h>

enum { MOST_TOKENS = 3000 };

static sb_device *device;

static int create_device(void **state) {
    (void)state;
    return sb_device_create(&(sb_compute_options){.threads = 1}, &device, NULL);
}

static int free_device(void **state) {
    (void)state;
    sb_device_free(device);
    return 0;
}

static sb_sampling plain_sampling(float temperature) {
    return (sb_sampling){.temperature = temperature, .top_p = 1, .repetition_penalty = 1};
}

static sb_sampler *load_rules(const float *logits, uint32_t size, const sb_sample_rules *rules) {
    sb_error error;
    sb_sampler *sampler = sb_sampler_create(device, size);
    require(sampler);
    assert_ok(sb_sampler_load(sampler, logits, sb_row_max(device, logits, size), rules, &error));
    return sampler;
}

static sb_sampler *load(const float *logits, uint32_t size, sb_sampling sampling) {
    return load_rules(logits, size, &(sb_sample_rules){.sampling = &sampling, .limit = size});
}

/* The definition in docs/spec/numerics.md, written plainly, with a full sort. */
typedef struct {
    float logits[MOST_TOKENS];
    uint64_t weights[MOST_TOKENS], total;
    sb_logprob ranked[MOST_TOKENS];
} reference;

static int compare_ranks(const void *a, const void *b) {
    const sb_logprob *left = a, *right = b;
    if (left->logprob != right->logprob)
        return left->logprob < right->logprob ? 1 : -1;
    return left->token - right->token;
}

static uint32_t occurrences(sb_token_list list, uint32_t token) {
    uint32_t count = 0;
    for (size_t i = 0; i < list.count; i++)
        count += list.items[i] == (sb_token)token;
    return count;
}

static float edit_logit(float logit, uint32_t token, const sb_sample_rules *rules) {
    const sb_sampling *sampling = rules->sampling;
    if (token >= rules->limit || (rules->mask && !(rules->mask[token / 32] >> token % 32 & 1)) ||
        occurrences(rules->banned, token) || occurrences(rules->withheld, token))
        return -INFINITY;
    for (size_t i = 0; i < sampling->bias_count; i++) {
        if (sampling->biases[i].token == (sb_token)token)
            logit += sampling->biases[i].bias;
    }
    uint32_t count = occurrences(rules->answer, token);
    if (count || occurrences(rules->prompt, token))
        logit =
            logit > 0 ? logit / sampling->repetition_penalty : logit * sampling->repetition_penalty;
    if (count)
        logit = logit - sampling->frequency_penalty * (float)count - sampling->presence_penalty;
    return logit;
}

static void compute_reference(reference *self, const float *raw, uint32_t size,
                              const sb_sample_rules *rules) {
    const sb_sampling *sampling = rules->sampling;
    for (uint32_t i = 0; i < size; i++) {
        self->logits[i] = edit_logit(raw[i], i, rules);
        self->ranked[i] = (sb_logprob){(sb_token)i, self->logits[i]};
    }
    qsort(self->ranked, size, sizeof *self->ranked, compare_ranks);
    float odds[MOST_TOKENS];
    sb_row_exp(device, odds, self->logits, size, self->ranked[0].logprob, sampling->temperature);
    uint64_t total = 0;
    for (uint32_t rank = 0; rank < size; rank++) {
        sb_token token = self->ranked[rank].token;
        bool kept = odds[token] >= sampling->min_p && (!sampling->top_k || rank < sampling->top_k);
        self->weights[token] = kept ? (uint64_t)floor(ldexp((double)odds[token], 40)) : 0;
        total += self->weights[token];
    }
    unsigned __int128 fraction = (unsigned __int128)ldexp((double)sampling->top_p, 64);
    uint64_t needed = SB_MAX((uint64_t)(fraction * total >> 64), 1);
    self->total = 0;
    for (uint32_t rank = 0; rank < size; rank++) {
        uint64_t *weight = &self->weights[self->ranked[rank].token];
        *weight = self->total < needed ? *weight : 0;
        self->total += *weight;
    }
}

static sb_token reference_draw(const reference *self, uint64_t number) {
    uint64_t target = (uint64_t)((unsigned __int128)number * self->total >> 64);
    sb_token token = 0;
    for (uint64_t sum = self->weights[0]; sum <= target; sum += self->weights[token])
        token++;
    return token;
}

/* The logprobs against the same distribution in double precision. */
static void check_processed(const reference *expected, sb_sampler *sampler, uint32_t size,
                            const sb_sampling *sampling, uint32_t wanted) {
    bool filtered =
        sampling->min_p > 0 || (sampling->top_k && sampling->top_k < size) || sampling->top_p < 1;
    double max = (double)expected->ranked[0].logprob, sum = 0;
    sb_logprob kept[MOST_TOKENS], top[MOST_TOKENS];
    uint32_t count = 0;
    for (uint32_t rank = 0; rank < size; rank++) {
        sb_logprob entry = expected->ranked[rank];
        if (filtered ? expected->weights[entry.token] > 0 : entry.logprob > -INFINITY) {
            kept[count++] = entry;
            sum += exp(((double)entry.logprob - max) / (double)sampling->temperature);
        }
    }
    sb_distribution distribution = sb_sampler_processed(sampler);
    assert_int_equal(sb_sampler_top(sampler, &distribution, wanted, top), SB_MIN(wanted, count));
    for (uint32_t i = 0; i < SB_MIN(wanted, count); i++) {
        assert_int_equal(top[i].token, kept[i].token);
        double exact = ((double)kept[i].logprob - max) / (double)sampling->temperature - log(sum);
        assert_true(fabs((double)top[i].logprob - exact) <= 1e-5 * (1 + fabs(exact)));
        if (i < 20)
            assert_int_equal(sb_rank_of(distribution.logits, size, top[i].token), i + 1);
    }
}

static float one_of(uint64_t *random, float a, float b, float c, float d) {
    return (const float[]){a, b, c, d}[sb_random_below(random, 4)];
}

static void fill_row(uint64_t *random, float *logits, uint32_t size) {
    float spread = one_of(random, 0.01f, 3, 12, 80);
    bool with_ties = sb_random_below(random, 2);
    for (uint32_t i = 0; i < size; i++) {
        logits[i] = spread * sb_random_signed(random);
        if (with_ties)
            logits[i] = rintf(logits[i]); /* both zeros among them */
    }
}

static sb_token_list random_list(uint64_t *random, sb_token *tokens, size_t most, uint32_t size) {
    size_t count = sb_random_below(random, 2) * sb_random_below(random, (uint32_t)most + 1);
    for (size_t i = 0; i < count; i++)
        tokens[i] = 1 + (sb_token)sb_random_below(random, SB_MIN(size - 1, 50));
    return (sb_token_list){tokens, count};
}

TEST(test_the_sampler_equals_a_sorted_reference) {
    static reference expected;
    for (uint64_t seed = 0; seed < 1500; seed++) {
        uint64_t random = seed;
        uint32_t size = 2 + sb_random_below(&random, seed % 4 ? 200 : MOST_TOKENS - 2);
        float logits[MOST_TOKENS];
        fill_row(&random, logits, size);
        uint32_t mask[MOST_TOKENS / 32 + 1];
        for (size_t i = 0; i < SB_COUNT(mask); i++)
            mask[i] = i % 3 == 2 ? -(uint32_t)(i % 2) : (uint32_t)sb_random_next(&random) | 1;
        sb_logit_bias biases[] = {{0, 4 * sb_random_signed(&random)}, {1, -INFINITY}};
        sb_sampling sampling = {
            .temperature = one_of(&random, 0.05f, 0.7f, 1, 5),
            .top_k = (uint32_t)one_of(&random, 0, 0, 1, (float)sb_random_below(&random, size + 9)),
            .top_p = one_of(&random, 1, 1, fabsf(sb_random_signed(&random)), seed % 2 ? 0.999f : 0),
            .min_p = one_of(&random, 0, 0, 0.05f, seed % 2 ? 1e-20f : 1),
            .repetition_penalty = one_of(&random, 1, 1, 1.3f, 0.8f),
            .frequency_penalty = one_of(&random, 0, 0, 0.6f, -1),
            .presence_penalty = one_of(&random, 0, 0, 2, -0.1f),
            .biases = biases,
            .bias_count = sb_random_below(&random, 3),
        };
        sb_token lists[4][40];
        sb_sample_rules rules = {.sampling = &sampling, .limit = size};
        rules.prompt = random_list(&random, lists[0], 40, size);
        rules.answer = random_list(&random, lists[1], 40, size);
        rules.banned = random_list(&random, lists[2], 3, size);
        rules.withheld = random_list(&random, lists[3], 3, size);
        if (seed % 3 == 0) {
            rules.limit = 1 + sb_random_below(&random, size);
            rules.mask = mask;
        }
        compute_reference(&expected, logits, size, &rules);
        sb_sampler *sampler = load_rules(logits, size, &rules);
        for (size_t i = 0; i < 20; i++) {
            uint64_t number = i == 0 ? 0 : i == 1 ? UINT64_MAX : sb_random_next(&random);
            assert_int_equal(sb_sampler_draw(sampler, number), reference_draw(&expected, number));
        }
        check_processed(&expected, sampler, size, &sampling, seed % 2 ? size : SB_MIN(size, 5));
        sb_sampler_free(sampler);
    }
}

TEST(test_the_extreme_random_numbers_never_pick_a_token_of_probability_zero) {
    const float logits[] = {-1000, -1000, 0, 1, -1000, -1000};
    sb_sampler *sampler = load(logits, 6, plain_sampling(1));
    assert_int_equal(sb_sampler_draw(sampler, 0), 2);
    assert_int_equal(sb_sampler_draw(sampler, UINT64_MAX), 3);
    sb_sampler_free(sampler);
}

TEST(test_greedy_takes_the_lowest_id_of_a_tie_whatever_the_number) {
    const float logits[] = {-1, -0.0f, 0, -3};
    sb_sampler *sampler = load(logits, 4, plain_sampling(9e-6f));
    assert_int_equal(sb_sampler_draw(sampler, UINT64_MAX), 1);
    sb_sampler_free(sampler);
}

TEST(test_min_tokens_gives_way_when_only_an_end_is_allowed) {
    const float logits[] = {3, 2, 1};
    const uint32_t only_the_last = 4;
    const sb_token end = 2;
    sb_sampling sampling = plain_sampling(0);
    sb_sample_rules rules = {
        .sampling = &sampling, .limit = 3, .mask = &only_the_last, .withheld = {&end, 1}};
    sb_sampler *sampler = load_rules(logits, 3, &rules);
    assert_int_equal(sb_sampler_draw(sampler, 0), end);

    sb_error error;
    rules.banned = rules.withheld;
    assert_fails(sb_sampler_load(sampler, logits, 3, &rules, &error), SB_ERR_ARGUMENT, "no token");
    sb_sampler_free(sampler);
}

enum { CELLS = 12, DRAWS = 60000 };

typedef uint64_t number_source(uint32_t index);

static uint64_t by_seed(uint32_t index) {
    return sb_draw_number(index, 0, (sb_digest){0});
}

static uint64_t by_choice(uint32_t index) {
    return sb_draw_number(-1, index, (sb_digest){0});
}

static uint64_t by_history(uint32_t index) {
    const sb_token tokens[] = {(sb_token)index, 5, 5};
    return sb_draw_number(0, 0, sb_history_extend((sb_digest){0}, tokens, 3));
}

/* Against a softmax at `temperature` over the `kept` best of logits that fall in steps of 0.3. */
static double chi_square(sb_sampling sampling, double temperature, uint32_t kept,
                         number_source *source) {
    float logits[CELLS];
    double shares[CELLS], sum = 0;
    for (uint32_t rank = 0; rank < CELLS; rank++) {
        uint32_t token = rank * 5 % CELLS;
        logits[token] = -0.3f * (float)rank;
        shares[token] = rank < kept ? exp((double)logits[token] / temperature) : 0;
        sum += shares[token];
    }
    sb_sampler *sampler = load(logits, CELLS, sampling);
    uint32_t counts[CELLS] = {0};
    for (uint32_t i = 0; i < DRAWS; i++)
        counts[sb_sampler_draw(sampler, source(i))]++;
    sb_sampler_free(sampler);
    double statistic = 0;
    for (uint32_t token = 0; token < CELLS; token++) {
        double expected = DRAWS * shares[token] / sum;
        if (expected > 0)
            statistic += pow(counts[token] - expected, 2) / expected;
        else
            assert_int_equal(counts[token], 0);
    }
    return statistic;
}

TEST(test_sampled_frequencies_pass_a_chi_square_test) {
    /* The 99.9% points for 11, 4 and 5 degrees of freedom. */
    const double all_cells = 31.26, five_cells = 18.47, six_cells = 20.52;
    number_source *const sources[] = {by_seed, by_choice, by_history};
    for (size_t i = 0; i < SB_COUNT(sources); i++) {
        assert_true(chi_square(plain_sampling(1), 1, CELLS, sources[i]) < all_cells);
        assert_true(chi_square(plain_sampling(0.6f), 0.6, CELLS, sources[i]) < all_cells);
        assert_true(chi_square(plain_sampling(1), 1.05, CELLS, sources[i]) > all_cells);

        sb_sampling top_k = plain_sampling(1), top_p = top_k, min_p = top_k;
        top_k.top_k = 5;
        top_p.top_p = 0.82f; /* five tokens hold 0.799, and six 0.858 */
        min_p.min_p = 0.25f; /* between exp(-1.5) and exp(-1.2) */
        assert_true(chi_square(top_k, 1, 5, sources[i]) < five_cells);
        assert_true(chi_square(top_p, 1, 6, sources[i]) < six_cells);
        assert_true(chi_square(min_p, 1, 5, sources[i]) < five_cells);
    }
}

TEST(test_every_bit_of_the_seed_counts) {
    for (int bit = 0; bit < 64; bit++)
        assert_true(sb_draw_number((int64_t)(UINT64_C(1) << bit), 0, (sb_digest){0}) != by_seed(0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_sampler_equals_a_sorted_reference),
        cmocka_unit_test(test_the_extreme_random_numbers_never_pick_a_token_of_probability_zero),
        cmocka_unit_test(test_greedy_takes_the_lowest_id_of_a_tie_whatever_the_number),
        cmocka_unit_test(test_min_tokens_gives_way_when_only_an_end_is_allowed),
        cmocka_unit_test(test_sampled_frequencies_pass_a_chi_square_test),
        cmocka_unit_test(test_every_bit_of_the_seed_counts),
    };
    return cmocka_run_group_tests(tests, create_device, free_device);
}
