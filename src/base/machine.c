#include "base/machine.h"

#include "base/cgroup.h"
#include "base/util.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_all(uint32_t bits, uint32_t wanted) {
    return (bits & wanted) == wanted;
}

uint32_t sb_machine_features(void) {
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xE6 };
    enum { AVX_VNNI = 1 << 4 }; /* in EAX of leaf 7.1 */
    uint32_t a, b, c, d, saved_state;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return 0;
    __asm__("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));
    if (!has_all(saved_state, YMM_STATE) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
        !has_all(b, bit_AVX2))
        return 0;
    uint32_t newer = 0, unused;
    if (a >= 1)
        __get_cpuid_count(7, 1, &newer, &unused, &unused, &unused);
    uint32_t features = SB_CPU_AVX2 | (has_all(newer, AVX_VNNI) ? SB_CPU_AVX_VNNI : 0);
    if (!has_all(saved_state, ZMM_STATE) ||
        !has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | (uint32_t)bit_AVX512VL))
        return features | (features & SB_CPU_AVX_VNNI ? SB_FEATURE_VNNI : 0);
    features |= SB_CPU_AVX512;
    if (has_all(c, bit_AVX512VNNI))
        features |= SB_FEATURE_VNNI;
    if (has_all(newer, bit_AVX512BF16))
        features |= SB_FEATURE_BF16;
    return features;
}

#elif defined(__APPLE__)
#include <sys/sysctl.h>

uint32_t sb_machine_features(void) {
    uint32_t features = SB_CPU_NEON | SB_FEATURE_DOTPROD; /* every Apple silicon Mac has both */
    int has_i8mm = 0;
    size_t size = sizeof has_i8mm;
    if (sysctlbyname("hw.optional.arm.FEAT_I8MM", &has_i8mm, &size, NULL, 0) == 0 && has_i8mm)
        features |= SB_FEATURE_I8MM;
    return features;
}

#else
#include <sys/auxv.h>

uint32_t sb_machine_features(void) {
    enum { I8MM = 1 << 13 }; /* HWCAP2_I8MM, which older C libraries lack */
    return SB_CPU_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? SB_FEATURE_DOTPROD : 0) |
           (getauxval(AT_HWCAP2) & I8MM ? SB_FEATURE_I8MM : 0);
}

#endif

uint32_t sb_machine_threads(void) {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        count = CPU_COUNT(&allowed);
#endif
    uint64_t quota = sb_cgroup_cpus("");
    return (uint32_t)SB_MIN((uint64_t)SB_MAX(count, 1), quota);
}

static uint64_t resource_limit(int resource) {
    struct rlimit limit;
    bool limited = getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    return limited ? limit.rlim_cur : UINT64_MAX;
}

uint64_t sb_machine_memory(void) {
    long pages = sysconf(_SC_PHYS_PAGES), page_size = sysconf(_SC_PAGESIZE);
    uint64_t bytes = pages > 0 ? (uint64_t)pages * (uint64_t)page_size : UINT64_MAX;
    uint64_t limits[] = {sb_cgroup_memory(""), resource_limit(RLIMIT_AS),
                         resource_limit(RLIMIT_DATA)};
    for (size_t i = 0; i < SB_COUNT(limits); i++)
        bytes = SB_MIN(bytes, limits[i]);
    return bytes;
}

/* A line such as "MemAvailable: 12 kB", in bytes. */
static uint64_t read_proc_size(const char *path, const char *label, uint64_t otherwise) {
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    uint64_t bytes = otherwise;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (strncmp(line, label, strlen(label)) == 0)
            bytes = (uint64_t)strtoull(line + strlen(label), NULL, 10) << 10;
    fclose(file);
    return bytes;
}

/* What a limit leaves beyond the size that this process's status gives under `label`. */
static uint64_t room_under(uint64_t limit, const char *label) {
    uint64_t used = read_proc_size("/proc/self/status", label, 0);
    return limit - SB_MIN(used, limit);
}

uint64_t sb_machine_free_addresses(void) {
    uint64_t any = room_under(resource_limit(RLIMIT_AS), "VmSize:");
    uint64_t writable = room_under(resource_limit(RLIMIT_DATA), "VmData:");
    return SB_MIN(any, writable);
}

uint64_t sb_machine_free_memory(void) {
    uint64_t limit = sb_machine_memory();
    uint64_t room = room_under(limit, "RssAnon:"), addresses = sb_machine_free_addresses();
    uint64_t available = read_proc_size("/proc/meminfo", "MemAvailable:", limit) +
                         read_proc_size("/proc/meminfo", "SwapFree:", 0);
    return SB_MIN(SB_MIN(room, addresses), available);
}

/* Linux's getrusage() also counts the process that started this one, so /proc comes first. */
uint64_t sb_machine_peak_memory(void) {
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
#ifdef __APPLE__
    return (uint64_t)used.ru_maxrss;
#else
    return read_proc_size("/proc/self/status", "VmHWM:", (uint64_t)used.ru_maxrss << 10);
#endif
}
