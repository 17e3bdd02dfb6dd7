#include "support/testing.h"

#include "base/alloc.h"

#include <jansson.h>
#include <stdatomic.h>

static atomic_bool armed, keeps_failing, has_failed, jansson_is_spared;
static atomic_long successes_left;

void fail_allocation_after(long successes, bool lasting) {
    successes_left = successes;
    keeps_failing = lasting;
    has_failed = false;
    armed = true;
}

void spare_jansson(bool spared) {
    jansson_is_spared = spared;
}

bool restore_allocation(void) {
    armed = false;
    return has_failed;
}

/* NOLINTBEGIN(clang-diagnostic-reserved-identifier): the linker's --wrap dictates these names. */
void *__real_sb_allocate(void *old, size_t size, size_t alignment);
void *__wrap_sb_allocate(void *old, size_t size, size_t alignment);

void *__wrap_sb_allocate(void *old, size_t size, size_t alignment) {
    long left = armed ? successes_left-- : 1;
    if (left == 0 || (left < 0 && keeps_failing)) {
        has_failed = true;
        return NULL;
    }
    return __real_sb_allocate(old, size, alignment);
}
/* NOLINTEND(clang-diagnostic-reserved-identifier) */

static void *allocate_for_jansson(size_t size) {
    return jansson_is_spared ? malloc(size) : sb_alloc(size, 1);
}

/* The library leaves this hook alone, since it belongs to the whole process. */
__attribute__((constructor)) static void include_jansson(void) {
    json_set_alloc_funcs(allocate_for_jansson, sb_free);
}
