/* Control groups as hosts and containers lay them out, in a folder that stands for the root. */
#include "base/cgroup.h"
#include "support/testing.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#define V1_UNLIMITED "9223372036854771712\n"

static char root[64];

static void put(const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    require(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int make_root(void **state) {
    (void)state;
    snprintf(root, sizeof root, "/tmp/samebits-cgroup-XXXXXX");
    return !mkdtemp(root);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static int remove_root(void **state) {
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TEST(test_without_cgroups_there_is_no_limit) {
    assert_int_equal(sb_cgroup_memory(root), UINT64_MAX);
    assert_int_equal(sb_cgroup_cpus(root), UINT64_MAX);
}

TEST(test_the_lowest_limit_above_a_nested_group_applies_in_version_2) {
    put("proc/self/cgroup", "0::/user/session/job\n");
    put("proc/self/mountinfo", "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                               "30 21 0:26 / /cg rw shared:9 - cgroup2 none rw,nsdelegate\n");
    put("cg/user/memory.max", "3000\n");
    put("cg/user/session/memory.max", "5000\n");
    put("cg/user/session/job/memory.max", "max\n");
    put("cg/other/memory.max", "1\n");
    put("cg/user/session/cpu.max", "250000 100000\n");
    put("cg/user/session/job/cpu.max", "max 100000\n");
    assert_int_equal(sb_cgroup_memory(root), 3000);
    assert_int_equal(sb_cgroup_cpus(root), 3);
}

TEST(test_each_controller_has_a_group_of_its_own_in_version_1) {
    put("proc/self/cgroup", "5:cpuset:/pinned\n4:memory:/slurm/job\n3:cpu,cpuacct:/a/b\n0::/\n");
    put("proc/self/mountinfo", "31 1 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
                               "32 1 0:28 / /cg/memory rw - cgroup cgroup rw,memory\n"
                               "33 1 0:29 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
                               "34 1 0:30 / /cg/unified rw - cgroup2 cgroup2 rw\n");
    put("cg/memory/memory.limit_in_bytes", V1_UNLIMITED);
    put("cg/memory/slurm/memory.limit_in_bytes", "7000\n");
    put("cg/memory/slurm/job/memory.limit_in_bytes", V1_UNLIMITED);
    put("cg/cpu,cpuacct/a/cpu.cfs_quota_us", "100000\n");
    put("cg/cpu,cpuacct/a/cpu.cfs_period_us", "50000\n");
    put("cg/cpu,cpuacct/a/b/cpu.cfs_quota_us", "-1\n");
    put("cg/cpu,cpuacct/a/b/cpu.cfs_period_us", "100000\n");
    assert_int_equal(sb_cgroup_memory(root), 7000);
    assert_int_equal(sb_cgroup_cpus(root), 2);
}

TEST(test_a_container_has_the_limits_below_its_mount_and_above_it) {
    put("proc/self/cgroup", "4:memory:/pod/box/inner\n");
    put("proc/self/mountinfo", "32 1 0:28 /pod/box /cg ro master:4 - cgroup cgroup rw,memory\n");
    put("cg/memory.limit_in_bytes", "9000\n");
    put("cg/inner/memory.limit_in_bytes", "8000\n");
    assert_int_equal(sb_cgroup_memory(root), 8000);
    put("cg/memory.stat", "cache 12\nhierarchical_memory_limit 6000\ntotal_cache 12\n");
    assert_int_equal(sb_cgroup_memory(root), 6000);
}

#define IN_A_ROOT(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_A_ROOT(test_without_cgroups_there_is_no_limit),
        IN_A_ROOT(test_the_lowest_limit_above_a_nested_group_applies_in_version_2),
        IN_A_ROOT(test_each_controller_has_a_group_of_its_own_in_version_1),
        IN_A_ROOT(test_a_container_has_the_limits_below_its_mount_and_above_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
