/* The members of any request that have no bearing on its answer. */
#include "api/request.h"

#include "base/util.h"

#include <string.h>

/* Hints and bookkeeping, whatever their value. */
static const char *const hints[] = {
    /* OpenAI's */
    "client_metadata", "context_management", "max_tool_calls", "metadata", "model", "prediction",
    "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "safety_identifier",
    "service_tier", "store", "user", "verbosity",
    /* vLLM's, Ollama's and OpenRouter's */
    "guided_decoding_backend", "keep_alive", "priority", "request_id", "session_id",
    "stream_interval", "usage",
    /* llama-server's */
    "cache_prompt", "id_slot", "n_cache_reuse", "n_keep", "return_progress", "slot_id",
    "timings_per_token",
    /* The settings of its samplers that `switches` keeps off */
    "dry_allowed_length", "dry_base", "dry_penalty_last_n", "dry_sequence_breakers",
    "dynatemp_exponent", "mirostat_eta", "mirostat_tau", "xtc_threshold"};

/* What other servers can do and we cannot, with the value that asks for nothing. */
static const char *const switches[][2] = {
    {"bad_words", "[]"},
    {"documents", "[]"},
    {"dry_multiplier", "0"},
    {"dynatemp_range", "0"},
    {"early_stopping", "false"},
    {"grammar", "\"\""},
    {"include_reasoning", "true"},
    {"length_penalty", "1"},
    {"lora", "[]"},
    {"min_keep", "0"},
    {"mirostat", "0"},
    {"n_probs", "0"},
    {"options", "{}"},
    {"reasoning_format", "\"auto\""},
    {"repeat_penalty", "1"},
    {"return_prompt_text", "false"},
    {"return_token_strs", "false"},
    {"spaces_between_special_tokens", "true"},
    {"tfs_z", "1"},
    {"top_a", "0"},
    {"top_n_sigma", "-1"},
    {"truncate_prompt_tokens", "-1"},
    {"typical_p", "1"},
    {"use_beam_search", "false"},
    {"xtc_probability", "0"},
};

static void check_expectations(sb_fields *fields, const sb_openai *service) {
    const char *ours = service->engine_info->fingerprint;
    const char *expected = sb_field_text(fields, "expect_fingerprint", ours);
    if (strcmp(expected, ours) != 0)
        sb_fault_set(fields->fault, SB_FAILURE_FINGERPRINT, "expect_fingerprint",
                     "the fingerprint here is %s, and expect_fingerprint is %s", ours, expected);
    int64_t rules = sb_field_integer(fields, "expect_text_rules", 0, INT32_MAX, SB_TEXT_RULES);
    if (rules != SB_TEXT_RULES)
        sb_fault_set(fields->fault, SB_FAILURE_TEXT_RULES, "expect_text_rules",
                     "the text rules here are %d, and expect_text_rules is %d", SB_TEXT_RULES,
                     (int)rules);
}

void sb_read_hints(sb_fields *fields, sb_api_request *request) {
    check_expectations(fields, request->service);
    request->cache_salt = sb_field_string(fields, "cache_salt");
    for (size_t i = 0; i < SB_COUNT(hints); i++)
        sb_field(fields, hints[i]);
    for (size_t i = 0; i < SB_COUNT(switches); i++)
        sb_field_only(fields, switches[i][0], switches[i][1]);
}
