/* Numbers from text, whatever the locale. */
#include "text/jinja/characters.h"

#include <strings.h>

/* Writes digits that single underscores may separate, and returns how many there were. */
static size_t copy_digits(renderer *r, value text, size_t *at, bool keep_zeros) {
    size_t count = 0;
    for (; *at < text.length && !failed(r); ++*at, count++) {
        if (count && text.bytes[*at] == '_' && *at + 1 < text.length &&
            is_ascii_digit(text.bytes[*at + 1]))
            ++*at;
        if (!is_ascii_digit(text.bytes[*at]))
            break;
        keep_zeros |= text.bytes[*at] != '0';
        if (keep_zeros)
            sb_jinja_write(r, text.bytes + *at, 1);
    }
    if (!keep_zeros || !count)
        write_text(r, "0");
    return count;
}

static bool skip(value text, size_t *at, const char *choices) {
    bool found = *at < text.length && text.bytes[*at] && strchr(choices, text.bytes[*at]);
    *at += found;
    return found;
}

static void copy_sign(renderer *r, value text, size_t *at) {
    if (skip(text, at, "+-") && text.bytes[*at - 1] == '-')
        write_text(r, "-");
}

/* Python reads these too, so they must not pass for text that is no number. */
static void refuse_exotic(renderer *r, value text) {
    size_t at = 0;
    skip(text, &at, "+-");
    size_t rest = text.length - at;
    if ((rest == 3 && strncasecmp(text.bytes + at, "nan", 3) == 0) ||
        ((rest == 3 || rest == 8) && strncasecmp(text.bytes + at, "infinity", rest) == 0))
        JINJA_REFUSE(r, "a float that is not finite");
    while (at < text.length && sb_jinja_spend(r, 1)) {
        int32_t c = next_character(text, &at);
        if (c >= 0x80 && sb_jinja_character_is(c, CHARACTER_DIGIT))
            JINJA_REFUSE(r, "a number with digits beyond ASCII");
    }
}

/* Respells the number as JSON, whose reader knows no locale. */
value sb_jinja_parse_number(renderer *r, value text, value_kind kind) {
    text = strip_space(r, text, STRIP_BOTH);
    refuse_exotic(r, text);
    size_t start = r->output->length, at = 0;
    copy_sign(r, text, &at);
    bool valid = copy_digits(r, text, &at, false) > 0;
    if (kind == VALUE_REAL) {
        write_text(r, ".");
        skip(text, &at, ".");
        valid |= copy_digits(r, text, &at, true) > 0;
    }
    if (kind == VALUE_REAL && skip(text, &at, "eE")) {
        write_text(r, "e");
        copy_sign(r, text, &at);
        valid &= copy_digits(r, text, &at, true) > 0;
    }
    value spelled = sb_jinja_take(r, start);
    if (!valid || at < text.length || !sb_jinja_spend(r, 64))
        return (value){0};
    json_t *json;
    sb_status status = sb_json_parse(spelled.bytes, spelled.length, &json, NULL);
    value number = status == SB_OK ? sb_jinja_from_json(r, json) : make_nothing();
    json_decref(json);
    if (status == SB_ERR_NOMEM)
        return sb_jinja_fail_nomem(r);
    if (number.kind != kind)
        return JINJA_REFUSE(r, "a number beyond 64 bits");
    return number;
}
