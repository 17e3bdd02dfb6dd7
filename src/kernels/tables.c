#include "kernels/tables.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/util.h"

#ifdef SB_EMULATE_AVX512 /* a build for tests: see tests/emulation/ */
#define EMULATED "emulated-"
enum { EMULATED_FEATURES = SB_CPU_AVX512 | SB_CPU_AVX_VNNI | SB_FEATURE_VNNI | SB_FEATURE_BF16 };
#else
#define EMULATED ""
enum { EMULATED_FEATURES = 0 };
#endif

static const sb_kernel_table all_tables[] = {
#if defined(__x86_64__)
    {EMULATED "avx512+vnni+bf16",
     SB_ISA_AVX512,
     SB_CPU_AVX2 | SB_CPU_AVX512 | SB_FEATURE_VNNI | SB_FEATURE_BF16,
     {sb_kernels_install_avx512, sb_kernels_install_avx512_vnni, sb_kernels_install_avx512_bf16}},
    {EMULATED "avx512+bf16",
     SB_ISA_AVX512,
     SB_CPU_AVX2 | SB_CPU_AVX512 | SB_FEATURE_BF16,
     {sb_kernels_install_avx512, sb_kernels_install_avx512_bf16}},
    {EMULATED "avx512+vnni",
     SB_ISA_AVX512,
     SB_CPU_AVX2 | SB_CPU_AVX512 | SB_FEATURE_VNNI,
     {sb_kernels_install_avx512, sb_kernels_install_avx512_vnni}},
    {EMULATED "avx512", SB_ISA_AVX512, SB_CPU_AVX2 | SB_CPU_AVX512, {sb_kernels_install_avx512}},
    {EMULATED "avx2+vnni",
     SB_ISA_AVX2,
     SB_CPU_AVX2 | SB_CPU_AVX_VNNI | SB_FEATURE_VNNI,
     {sb_kernels_install_avx2, sb_kernels_install_avx_vnni}},
    {"avx2", SB_ISA_AVX2, SB_CPU_AVX2, {sb_kernels_install_avx2}},
#else
    {"neon+dotprod+i8mm",
     SB_ISA_NEON,
     SB_CPU_NEON | SB_FEATURE_DOTPROD | SB_FEATURE_I8MM,
     {sb_kernels_install_neon, sb_kernels_install_neon_dotprod, sb_kernels_install_neon_i8mm}},
    {"neon+dotprod",
     SB_ISA_NEON,
     SB_CPU_NEON | SB_FEATURE_DOTPROD,
     {sb_kernels_install_neon, sb_kernels_install_neon_dotprod}},
    {"neon", SB_ISA_NEON, SB_CPU_NEON, {sb_kernels_install_neon}},
#endif
    {"scalar", SB_ISA_SCALAR, 0, {NULL}},
};

const sb_kernel_table *sb_kernel_table_at(size_t index) {
    return index < SB_COUNT(all_tables) ? &all_tables[index] : NULL;
}

bool sb_kernel_table_runs_here(const sb_kernel_table *table) {
    return (table->needs & ~(sb_machine_features() | EMULATED_FEATURES)) == 0;
}

sb_kernels sb_kernel_table_build(const sb_kernel_table *table) {
    sb_kernels kernels;
    sb_kernels_install_scalar(&kernels);
    for (size_t i = 0; i < SB_COUNT(table->installers) && table->installers[i]; i++)
        table->installers[i](&kernels);
    return kernels;
}

sb_status sb_kernel_table_choose(const sb_kernel_table *tables, const sb_compute_options *options,
                                 const sb_kernel_table **chosen, sb_error *warning,
                                 sb_error *error) {
    static const char *const isa_names[] = {"auto", "scalar", "avx2", "avx512", "neon"};
    if ((size_t)options->isa >= SB_COUNT(isa_names))
        return SB_FAIL(error, SB_ERR_ARGUMENT, "unknown instruction set %d", (int)options->isa);
    warning->status = SB_OK;
    for (const sb_kernel_table *table = tables;; table++) {
        bool is_scalar = table->isa == SB_ISA_SCALAR;
        bool is_wanted =
            options->isa == SB_ISA_AUTO || options->isa == table->isa || warning->status;
        if (is_scalar && !is_wanted)
            return SB_FAIL(error, SB_ERR_UNSUPPORTED, "this CPU lacks the instruction set %s",
                           isa_names[options->isa]);
        if (!is_wanted || table->needs & options->disabled_features ||
            !sb_kernel_table_runs_here(table))
            continue;
        sb_kernels kernels = sb_kernel_table_build(table);
        sb_error fault;
        sb_status status = is_scalar ? SB_OK : sb_kernels_check(&kernels, false, &fault);
        if (status == SB_OK) {
            *chosen = table;
            return SB_OK;
        }
        if (status == SB_ERR_NOMEM)
            return SB_FAIL_NOMEM(error);
        if (warning->status == SB_OK)
            sb_error_set(warning, status, "the %s kernels are not used on this machine: %s",
                         table->name, fault.message);
    }
}
