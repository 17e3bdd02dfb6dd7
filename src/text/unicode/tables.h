/* The generated tables, each in ascending order.
 *
 * An entry of a `runs` table is (first code point << 8 | value), and holds up to the next entry.
 * A composition, decomposition or lower case is three code points of 21 bits each. */
#ifndef SB_TEXT_UNICODE_TABLES_H
#define SB_TEXT_UNICODE_TABLES_H

#include <stddef.h>
#include <stdint.h>

enum { SB_FIELD_BITS = 21, SB_FIELD_MASK = (1 << SB_FIELD_BITS) - 1 };

extern const uint8_t sb_unicode_ascii_classes[128];
extern const uint32_t sb_unicode_class_runs[];
extern const size_t sb_unicode_class_runs_count;

extern const uint8_t sb_unicode_ascii_traits[128];
extern const uint32_t sb_unicode_trait_runs[];
extern const size_t sb_unicode_trait_runs_count;

extern const uint32_t sb_unicode_grapheme_runs[];
extern const size_t sb_unicode_grapheme_runs_count;

extern const uint64_t sb_unicode_lower_cases[]; /* character, first, second or 0 */
extern const size_t sb_unicode_lower_cases_count;

extern const uint32_t sb_unicode_combining_runs[];
extern const size_t sb_unicode_combining_runs_count;

extern const uint64_t sb_unicode_compositions[]; /* first, second, whole */
extern const size_t sb_unicode_compositions_count;

extern const uint64_t sb_unicode_decompositions[]; /* whole, first, second or 0 */
extern const size_t sb_unicode_decompositions_count;

static inline uint8_t sb_unicode_run_value(const uint32_t *runs, size_t count,
                                           uint32_t code_point) {
    uint32_t key = code_point << 8 | 0xFF;
    for (; count > 1; count -= count / 2)
        runs += runs[count / 2] <= key ? count / 2 : 0;
    return (uint8_t)runs[0];
}

/* The entry whose bits from `shift` up equal `key`, or 0. */
static inline uint64_t sb_unicode_find_entry(const uint64_t *entries, size_t count, uint64_t key,
                                             unsigned shift) {
    for (; count > 1; count -= count / 2)
        entries += entries[count / 2] >> shift <= key ? count / 2 : 0;
    return entries[0] >> shift == key ? entries[0] : 0;
}

#endif
