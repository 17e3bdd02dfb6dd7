#include "grammar/schema/compiler.h"

#include "base/utf8.h"
#include "base/util.h"
#include "grammar/regex/regex.h"
#include "json/json.h"

#include <string.h>

/* Takes `narrower`. If the two do not fit the limits, a lenient schema keeps what it had. */
static void narrow(sb_compiler *c, sb_string_language *language, sb_dfa narrower,
                   const sb_place *schema, sb_keyword keyword) {
    sb_dfa both = sb_dfa_combine(c->effort, &language->dfa, SB_DFA_AND, &narrower);
    sb_dfa_free(&narrower);
    if (!sb_schema_settle(c, schema, keyword)) {
        sb_dfa_free(&both);
        return;
    }
    sb_dfa_free(&language->dfa);
    language->dfa = both;
    if (keyword != SB_KEY_MIN_LENGTH)
        language->spelling = SB_SPELL_JSON_PLAINLY;
}

static sb_dfa compile(sb_compiler *c, const char *pattern) {
    return sb_regex_compile(c->effort, sb_string_of(pattern));
}

/* Zod calls a time without a zone or without seconds by the standard's names too, and says in a
 * pattern what it means. */
static bool is_overruled(sb_compiler *c, const char *format, const sb_dfa *standard,
                         const sb_dfa *patterns) {
    if (strcmp(format, "time") != 0 && strcmp(format, "date-time") != 0)
        return false;
    sb_dfa both = sb_dfa_combine(c->effort, patterns, SB_DFA_AND, standard);
    bool overruled = sb_dfa_is_empty(c->effort, &both) && sb_effort_ok(c->effort);
    sb_dfa_free(&both);
    return overruled;
}

/* `language` has been narrowed by the patterns. */
static void apply_format(sb_compiler *c, sb_string_language *language, const sb_place *schema,
                         bool has_pattern) {
    const char *format = json_string_value(sb_schema_get(c, schema, SB_KEY_FORMAT));
    if (!format || (has_pattern && sb_format_names_pattern(format)))
        return;
    uint32_t max_length = SB_NO_MAXIMUM;
    const char *pattern = sb_format_pattern(format, &max_length);
    if (!pattern)
        sb_schema_refuse(c, schema, SB_KEY_FORMAT, SB_ERR_UNSUPPORTED,
                         "that format cannot be enforced");
    if (!pattern || !*pattern)
        return;
    sb_dfa standard = compile(c, pattern);
    if (has_pattern && is_overruled(c, format, &standard, &language->dfa))
        sb_dfa_free(&standard);
    else
        narrow(c, language, standard, schema, SB_KEY_FORMAT);
    language->max_length = SB_MIN(language->max_length, max_length);
}

sb_string_language sb_schema_strings(sb_compiler *c, sb_conjunction schemas) {
    sb_string_language language = {sb_dfa_of_length(c->effort, 0),
                                   sb_schema_counts(c, schemas, SB_KEY_MIN_LENGTH).high,
                                   SB_SPELL_JSON};
    for (size_t i = 0; i < schemas.count; i++) {
        const json_t *pattern = sb_schema_get(c, schemas.places[i], SB_KEY_PATTERN);
        if (pattern)
            narrow(c, &language, sb_regex_compile(c->effort, sb_json_word(pattern)),
                   schemas.places[i], SB_KEY_PATTERN);
    }
    bool has_pattern = sb_schema_with(c, schemas, SB_KEY_PATTERN);
    for (size_t i = 0; i < schemas.count; i++) {
        const sb_place *schema = schemas.places[i];
        apply_format(c, &language, schema, has_pattern);
        if (sb_json_is_text(sb_schema_get(c, schema, SB_KEY_CONTENT_ENCODING), "base64"))
            narrow(c, &language, compile(c, sb_format_pattern("base64", &(uint32_t){0})), schema,
                   SB_KEY_CONTENT_ENCODING);
        /* The minimum is unrolled into states, so that the distance to acceptance is exact and the
         * maximum alone needs a counter. */
        uint32_t minimum = sb_schema_counts(c, (sb_conjunction){&schema, 1}, SB_KEY_MIN_LENGTH).low;
        if (minimum)
            narrow(c, &language, sb_dfa_of_length(c->effort, minimum), schema, SB_KEY_MIN_LENGTH);
    }
    return language;
}

bool sb_string_fits(sb_compiler *c, const sb_string_language *language, sb_string text) {
    return sb_dfa_accepts(c->effort, &language->dfa, text) &&
           sb_utf8_count(text.bytes, text.length) <= language->max_length;
}

sb_node_id sb_read_string(sb_compiler *c, const sb_string_language *language, sb_node_id next) {
    sb_node_id close = sb_node_text(c->network, "\"", next);
    return sb_node_text(
        c->network, "\"",
        sb_spell(&c->speller, &language->dfa, language->spelling, language->max_length, close));
}
