/* $ref: JSON Pointers, and the names that $id and $anchor give to parts of the schema. */
#include "base/hex.h"
#include "grammar/schema/compiler.h"

#include <string.h>

/* Undoes the escapes of a URI and of a JSON Pointer, in place. */
static void unescape(char *segment) {
    char *out = segment;
    for (const char *in = segment; *in; in++) {
        if (in[0] == '%' && sb_hex_value(in[1]) >= 0 && sb_hex_value(in[2]) >= 0) {
            *out++ = (char)(sb_hex_value(in[1]) * 16 + sb_hex_value(in[2]));
            in += 2;
        } else if (in[0] == '~' && (in[1] == '0' || in[1] == '1')) {
            *out++ = *++in == '0' ? '~' : '/';
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
}

static const sb_place *step_into(sb_compiler *c, const sb_place *parent, const char *segment) {
    if (!json_is_array(parent->json))
        return sb_place_member(c, parent, segment);
    size_t index = 0, digits = strspn(segment, "0123456789");
    for (size_t i = 0; i < digits; i++)
        index = index * 10 + (size_t)(segment[i] - '0');
    return digits > 0 && digits < 9 && !segment[digits] ? sb_place_item(c, parent, index) : NULL;
}

static const sb_place *follow_pointer(sb_compiler *c, const sb_place *place, const char *pointer) {
    while (place && *pointer == '/') {
        size_t length = strcspn(++pointer, "/");
        char *segment = sb_effort_alloc(c->effort, &c->arena, length / 32 + 1, 32);
        if (!segment)
            return NULL;
        unescape(memcpy(segment, pointer, length));
        place = step_into(c, place, segment);
        pointer += length;
    }
    return place;
}

static const char *text_of(const sb_place *schema, const char *key) {
    return json_string_value(json_object_get(schema->json, key));
}

/* What "#" means at `place`: the nearest schema around it with an $id of its own. */
static const sb_place *find_base(sb_compiler *c, const sb_place *place) {
    for (; place->parent && sb_effort_spend(c->effort, 4); place = place->parent) {
        const char *id = text_of(place, "$id");
        if (id && id[0] != '#')
            break;
    }
    return place;
}

/* An $id is the same in the whole schema. An anchor, whose name has no '#', has a base. */
static sb_interned *find_identifier(sb_compiler *c, const sb_place *base, const char *name,
                                    size_t length) {
    uint64_t address = base ? (uintptr_t)base->json : 0;
    sb_buffer key = {0};
    sb_buffer_append(&key, &address, sizeof address);
    sb_buffer_append(&key, name, length);
    if (key.failed)
        sb_effort_out_of_memory(c->effort);
    uint32_t id;
    bool found = sb_intern(c->effort, &c->identifiers, key.bytes, key.length, &id);
    sb_buffer_free(&key);
    return found ? &c->identifiers.entries.items[id] : NULL;
}

static void identify(sb_compiler *c, const sb_place *place, const char *name, bool is_anchor) {
    sb_interned *entry =
        find_identifier(c, is_anchor ? find_base(c, place) : NULL, name, strcspn(name, "#"));
    if (entry && !entry->value && SB_PUSH(c->effort, c->identified, place))
        entry->value = (uint32_t)c->identified.count;
}

/* The parser has bounded the depth. */
static void identify_all(sb_compiler *c, const sb_place *place) {
    if (!place)
        return;
    const char *id = text_of(place, "$id"), *anchor = text_of(place, "$anchor"), *key;
    if (id)
        identify(c, place, id + (id[0] == '#'), id[0] == '#');
    if (anchor)
        identify(c, place, anchor, true);
    size_t index;
    json_t *part;
    json_array_foreach (place->json, index, part)
        if (sb_effort_spend(c->effort, 1) && json_is_object(part))
            identify_all(c, sb_place_item(c, place, index));
    json_object_foreach ((json_t *)place->json, key, part)
        identify_all(c, sb_place_member(c, place, key));
}

static const sb_place *look_up(sb_compiler *c, const sb_place *base, const char *name,
                               size_t length) {
    if (c->identifiers.entries.count == 0)
        identify_all(c, &c->root);
    const sb_interned *entry = find_identifier(c, base, name, length);
    return entry && entry->value ? c->identified.items[entry->value - 1] : NULL;
}

static const sb_place *follow_fragment(sb_compiler *c, const sb_place *base, const char *fragment) {
    if (*fragment && *fragment != '/')
        return look_up(c, base, fragment, strlen(fragment));
    const sb_place *target = follow_pointer(c, base, fragment);
    /* Generators that put an $id on a definition still point from the root. */
    return target ? target : follow_pointer(c, &c->root, fragment);
}

const sb_place *sb_schema_referent(sb_compiler *c, const sb_place *schema) {
    const char *reference = json_string_value(sb_schema_get(c, schema, SB_KEY_REF));
    if (!reference)
        return NULL;
    size_t length = strcspn(reference, "#");
    const sb_place *base = length ? look_up(c, NULL, reference, length) : find_base(c, schema);
    if (!base) {
        sb_schema_refuse(c, schema, SB_KEY_REF, SB_ERR_UNSUPPORTED,
                         "it points into another document");
        return NULL;
    }
    const sb_place *target =
        follow_fragment(c, base, reference + length + (reference[length] == '#'));
    if (!target)
        sb_schema_refuse(c, schema, SB_KEY_REF, SB_ERR_ARGUMENT, "it points at nothing");
    return target;
}
