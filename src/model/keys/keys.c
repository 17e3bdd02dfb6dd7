#include "model/keys/keys.h"

#include "base/util.h"
#include "model/config.h"

#include <math.h>
#include <string.h>

static uint64_t hash_of(const char *name) {
    return sb_hash(name, strlen(name)).low;
}

bool sb_key_was_asked(sb_keys keys, const char *name) {
    uint64_t hash = hash_of(name);
    for (size_t i = 0; i < keys.file->asked_count; i++)
        if (keys.file->asked[i] == hash)
            return true;
    return false;
}

void sb_key_accept(sb_keys keys, const char *name) {
    if (keys.file->asked_count < SB_MAX_ASKED_KEYS && !sb_key_was_asked(keys, name))
        keys.file->asked[keys.file->asked_count++] = hash_of(name);
}

sb_key_value sb_key_peek(sb_keys keys, const char *name) {
    return keys.object ? keys.file->find(keys.file, keys.object, name) : (sb_key_value){0};
}

bool sb_key_has(sb_keys keys, const char *name) {
    return sb_key_peek(keys, name).kind != SB_KEY_ABSENT;
}

const char *sb_key_required(sb_keys keys, const char *name) {
    if (!sb_key_has(keys, name))
        SB_REFUSE(keys, SB_ERR_FORMAT, "%s%s is missing", keys.file->prefix, name);
    return name;
}

static sb_key_value ask(sb_keys keys, const char *name) {
    sb_key_accept(keys, name);
    return sb_key_peek(keys, name);
}

static sb_key_value ask_at(sb_keys keys, const char *name, size_t index) {
    sb_key_value value = ask(keys, name);
    if (value.kind == SB_KEY_ARRAY) {
        value = index < value.count ? keys.file->element(value.handle, index) : (sb_key_value){0};
        if (value.kind == SB_KEY_ABSENT)
            SB_REFUSE(keys, SB_ERR_FORMAT, "%s%s has no entry %zu", keys.file->prefix, name, index);
    }
    value.kind = value.kind == SB_KEY_FLAG ? SB_KEY_NUMBER : value.kind;
    return value;
}

/* Whether the value is there and valid. */
static bool usable(sb_keys keys, const char *name, sb_key_value value, bool valid,
                   const char *expected) {
    if (value.kind != SB_KEY_ABSENT && !valid)
        SB_REFUSE(keys, SB_ERR_FORMAT, "%s%s must be %s", keys.file->prefix, name, expected);
    return valid;
}

static uint32_t as_integer(sb_keys keys, const char *name, sb_key_value value, uint32_t otherwise) {
    double number = value.number;
    bool valid = value.kind == SB_KEY_NUMBER && number >= 0 && number <= UINT32_MAX &&
                 number == floor(number);
    return usable(keys, name, value, valid, "a whole number from 0 to 2^32 - 1") ? (uint32_t)number
                                                                                 : otherwise;
}

static float as_real(sb_keys keys, const char *name, sb_key_value value, float otherwise) {
    return usable(keys, name, value, value.kind == SB_KEY_NUMBER, "a number") ? (float)value.number
                                                                              : otherwise;
}

static const char *as_text(sb_keys keys, const char *name, sb_key_value value,
                           const char *otherwise) {
    return usable(keys, name, value, value.kind == SB_KEY_TEXT, "a string") ? value.text
                                                                            : otherwise;
}

uint32_t sb_key_integer(sb_keys keys, const char *name, uint32_t otherwise) {
    return as_integer(keys, name, ask(keys, name), otherwise);
}

uint32_t sb_key_size(sb_keys keys, const char *name) {
    return sb_key_integer(keys, sb_key_required(keys, name), 0);
}

float sb_key_real(sb_keys keys, const char *name, float otherwise) {
    return as_real(keys, name, ask(keys, name), otherwise);
}

bool sb_key_flag(sb_keys keys, const char *name, bool otherwise) {
    sb_key_value value = ask(keys, name);
    return usable(keys, name, value, value.kind == SB_KEY_FLAG, "true or false") ? value.number != 0
                                                                                 : otherwise;
}

const char *sb_key_text(sb_keys keys, const char *name, const char *otherwise) {
    return as_text(keys, name, ask(keys, name), otherwise);
}

sb_keys sb_key_nested(sb_keys keys, const char *name) {
    sb_key_value value = ask(keys, name);
    bool found = usable(keys, name, value, value.kind == SB_KEY_OBJECT, "an object");
    return (sb_keys){keys.file, found ? value.handle : NULL};
}

size_t sb_key_count(sb_keys keys, const char *name) {
    sb_key_value value = ask(keys, name);
    return usable(keys, name, value, value.kind == SB_KEY_ARRAY, "an array") ? value.count : 0;
}

uint32_t sb_key_count_layers(sb_keys keys, const char *name, uint32_t layers) {
    size_t count = sb_key_count(keys, name);
    if (sb_key_has(keys, name) && count != layers)
        SB_REFUSE(keys, SB_ERR_FORMAT, "%s%s must have an entry for each of the %u layers",
                  keys.file->prefix, name, layers);
    return (uint32_t)SB_MIN(count, (size_t)SB_MAX_LAYERS);
}

uint32_t sb_key_integer_at(sb_keys keys, const char *name, size_t index, uint32_t otherwise) {
    return as_integer(keys, name, ask_at(keys, name, index), otherwise);
}

uint64_t sb_key_wide_at(sb_keys keys, const char *name, size_t index) {
    sb_key_value value = ask_at(keys, name, index);
    bool valid = value.kind == SB_KEY_NUMBER && value.number == (double)value.wide;
    return usable(keys, name, value, valid, "a whole number from 0 to 2^63 - 1") ? value.wide : 0;
}

float sb_key_real_at(sb_keys keys, const char *name, size_t index, float otherwise) {
    return as_real(keys, name, ask_at(keys, name, index), otherwise);
}

const char *sb_key_text_at(sb_keys keys, const char *name, size_t index, const char *otherwise) {
    return as_text(keys, name, ask_at(keys, name, index), otherwise);
}
