/* The kernel checks and the golden digests, with nothing but libc, so that they also run
 * cross-compiled and emulated.
 *
 *     golden            prints a line for each kernel table, and exits with 1 if any fails
 *     golden PREFIX     does so for the tables whose names start with it
 *     golden --new      prints the lines that src/selftest/golden_digests.h lacks, from the scalar
 *                       table, and never one for a case that has a digest */
#include "base/util.h"
#include "samebits/ops.h"
#include "samebits/selftest.h"
#include "selftest/golden_digests.h"

#include <stdio.h>
#include <string.h>

static void show_failure(void *context, const sb_selftest_case *result) {
    (void)context;
    if (result->outcome == SB_CASE_FAILED)
        printf("FAILED %s %s on %s: %s\n", result->group, result->name, result->kernels,
               result->detail);
}

static sb_status check_table(size_t index, const sb_kernel_table_info *table, bool *failed,
                             sb_error *error) {
    sb_status status = sb_kernel_table_check(index, error);
    if (status != SB_OK)
        return status;
    sb_selftest_options options = {.compute = table->options, .report = show_failure};
    options.compute.threads = 2;
    sb_selftest_totals totals = {0};
    status = sb_selftest_golden(&options, &totals, error);
    printf("%s: kernels agree; %u golden digests match, %u differ\n", table->name, totals.passed,
           totals.failed);
    if (status == SB_OK && totals.passed + totals.failed < SB_COUNT(golden_digests))
        puts("FAILED: a recorded digest has lost its case");
    *failed |= totals.failed || totals.passed != SB_COUNT(golden_digests);
    return status;
}

static sb_status check_tables(const char *prefix, bool *failed, sb_error *error) {
    sb_status status = SB_OK;
    sb_kernel_table_info table;
    size_t matches = 0;
    for (size_t i = 0; status == SB_OK && sb_kernel_table_describe(i, &table); i++) {
        if (strncmp(table.name, prefix, strlen(prefix)) != 0)
            continue;
        matches++;
        if (table.runs_here)
            status = check_table(i, &table, failed, error);
        else
            printf("%s: skipped, this CPU lacks its instructions\n", table.name);
    }
    if (!matches) {
        printf("FAILED: no kernel table's name starts with %s\n", prefix);
        *failed = true;
    }
    return status;
}

static void print_if_new(void *context, const sb_selftest_case *result) {
    (void)context;
    for (size_t i = 0; i < SB_COUNT(golden_digests); i++) {
        if (!strcmp(golden_digests[i].name, result->name))
            return;
    }
    char digest[SB_DIGEST_TEXT_SIZE];
    sb_digest_format(result->digest, digest);
    printf("    {\"%s\", \"%s\"},\n", result->name, digest);
}

static sb_status print_new_lines(sb_error *error) {
    sb_selftest_options options = {.compute = {.isa = SB_ISA_SCALAR, .threads = 1},
                                   .report = print_if_new};
    return sb_selftest_golden(&options, &(sb_selftest_totals){0}, error);
}

int main(int argc, char **argv) {
    bool print = argc == 2 && !strcmp(argv[1], "--new");
    const char *prefix = argc == 2 && !print ? argv[1] : "";
    if (argc > 2 || *prefix == '-') {
        fputs("usage: golden [PREFIX | --new]\n", stderr);
        return 2;
    }
    sb_error error;
    bool failed = false;
    if ((print ? print_new_lines(&error) : check_tables(prefix, &failed, &error)) != SB_OK) {
        fprintf(stderr, "golden: %s\n", error.message);
        return 1;
    }
    return failed;
}
