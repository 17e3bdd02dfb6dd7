/* Deterministic automata over characters: the languages of strings and numbers.
 * State 0 is the start, and a missing edge rejects. After a failure an automaton is good only for
 * freeing. */
#ifndef SB_GRAMMAR_DFA_H
#define SB_GRAMMAR_DFA_H

#include "base/strings.h"
#include "grammar/charset.h"

typedef struct {
    sb_range range;
    uint32_t target;
} sb_dfa_edge;

typedef struct {
    uint32_t first_edge, end_edge; /* in ascending order of their ranges */
    bool accepting;
} sb_dfa_state;

typedef struct {
    SB_LIST(sb_dfa_state) states;
    SB_LIST(sb_dfa_edge) edges;
} sb_dfa;

/* Orders two sb_string by their bytes, for qsort(). */
int sb_word_compare(const void *left, const void *right);

enum { SB_DFA_STATE_LIMIT = 1 << 16 };
#define SB_DFA_NOWHERE UINT32_MAX

/* States are added in order, each followed by its edges. Surrogates are left out of an edge. */
bool sb_dfa_add_state(sb_effort *effort, sb_dfa *dfa, bool accepting);
void sb_dfa_add_edge(sb_effort *effort, sb_dfa *dfa, sb_range range, uint32_t target);
void sb_dfa_free(sb_dfa *dfa);

/* Every text of at least `length` characters. */
sb_dfa sb_dfa_of_length(sb_effort *effort, uint32_t length);

/* Exactly these words, which it sorts. */
sb_dfa sb_dfa_of_words(sb_effort *effort, sb_string *words, size_t count);

typedef enum { SB_DFA_AND, SB_DFA_AND_NOT } sb_dfa_operator;

sb_dfa sb_dfa_combine(sb_effort *effort, const sb_dfa *a, sb_dfa_operator join, const sb_dfa *b);

/* The same in place. It frees `other`. */
void sb_dfa_restrict(sb_effort *effort, sb_dfa *dfa, sb_dfa_operator join, sb_dfa other);

bool sb_dfa_accepts(sb_effort *effort, const sb_dfa *dfa, sb_string word);

/* For each state, the fewest characters that lead to acceptance, or SB_DFA_NOWHERE. Release the
 * result with sb_free(). NULL on failure. */
uint32_t *sb_dfa_distances(sb_effort *effort, const sb_dfa *dfa);

/* True after a failure too. */
bool sb_dfa_is_empty(sb_effort *effort, const sb_dfa *dfa);

#endif
