#include "cli/suggestion.h"

#include "base/util.h"

#include <stdbool.h>
#include <string.h>

enum { MOST_LETTERS = 40 };

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b) {
    size_t rows = strnlen(a, MOST_LETTERS), columns = strnlen(b, MOST_LETTERS);
    size_t cost[MOST_LETTERS + 1][MOST_LETTERS + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            cost[i][j] = i + j;
            if (i == 0 || j == 0)
                continue;
            size_t best = SB_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = SB_MIN(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = SB_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

void suggestion_consider(suggestion *search, const char *name) {
    size_t length = strlen(search->typed), distance = edit_distance(search->typed, name);
    bool is_part = length >= 3 && (strstr(name, search->typed) || strstr(search->typed, name));
    bool is_near = is_part || distance <= (length + 2) / 4;
    if (is_near && (!search->best || distance < search->distance)) {
        search->best = name;
        search->distance = distance;
    }
}
