/* The CPU quota, on copies of the files that Linux shows in several kinds of container. */
#include "base/quota.h"

#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define OTHER_MOUNTS "22 1 0:20 / /proc rw,nosuid - proc proc rw\n"
#define VERSION_2(shown) "30 22 0:26 " shown " /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw\n"
#define VERSION_1(shown, names)                                                                    \
    "35 22 0:31 " shown " /sys/fs/cgroup/" names " ro master:7 - cgroup cgroup rw," names "\n"

static char root[64];

static int make_root(void **state)
{
    (void)state;
    snprintf(root, sizeof root, "/tmp/apunn-quota-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }

    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void a_container_sees_its_group_at_the_top(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/\n");
    put("proc/self/mountinfo", OTHER_MOUNTS VERSION_2("/"));

    put("sys/fs/cgroup/cpu.max", "200000 100000\n");
    assert_int_equal(apn_cpu_quota(root), 2);
    put("sys/fs/cgroup/cpu.max", "125000 50000\n");
    assert_int_equal(apn_cpu_quota(root), 3);
    put("sys/fs/cgroup/cpu.max", "1000 100000\n");
    assert_int_equal(apn_cpu_quota(root), 1);
    put("sys/fs/cgroup/cpu.max", "max 100000\n");
    assert_int_equal(apn_cpu_quota(root), INT_MAX);
}

static void the_tightest_of_nested_quotas_counts(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/pods/pod:1/kiosk\n");
    put("proc/self/mountinfo", VERSION_2("/") OTHER_MOUNTS);
    put("sys/fs/cpu.max", "100000 100000\n");
    put("sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
    put("sys/fs/cgroup/pods/pod:1/cpu.max", "max 100000\n");

    put("sys/fs/cgroup/pods/pod:1/kiosk/cpu.max", "600000 100000\n");
    assert_int_equal(apn_cpu_quota(root), 6);
    put("sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
    assert_int_equal(apn_cpu_quota(root), 6);
    put("sys/fs/cgroup/pods/cpu.max", "300000 100000\n");
    assert_int_equal(apn_cpu_quota(root), 3);
}

static void version_1_is_read_where_it_has_the_controller(void **state)
{
    (void)state;
    put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/a/b\n0::/other\n");
    put("proc/self/mountinfo",
        VERSION_2("/") VERSION_1("/", "cpuset") VERSION_1("/", "cpu,cpuacct"));
    put("sys/fs/cgroup/cpuset/a/b/cpu.cfs_quota_us", "100000\n");
    put("sys/fs/cgroup/cpuset/a/b/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu,cpuacct/a/b/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu,cpuacct/a/b/cpu.cfs_period_us", "100000\n");
    assert_int_equal(apn_cpu_quota(root), INT_MAX);

    put("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us", "40000\n");
    put("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_period_us", "10000\n");
    assert_int_equal(apn_cpu_quota(root), 4);
}

static void a_mount_may_show_only_a_part_of_the_tree(void **state)
{
    (void)state;
    put("proc/self/mountinfo", VERSION_1("/machine\\134x2d1", "cpu"));
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/inner/cpu.cfs_quota_us", "200000\n");
    put("sys/fs/cgroup/cpu/inner/cpu.cfs_period_us", "100000\n");

    put("proc/self/cgroup", "2:cpu:/machine\\x2d1\n");
    assert_int_equal(apn_cpu_quota(root), 3);
    put("proc/self/cgroup", "2:cpu:/machine\\x2d1/inner\n");
    assert_int_equal(apn_cpu_quota(root), 2);
    put("proc/self/cgroup", "2:cpu:/machine\\x2d10\n");
    assert_int_equal(apn_cpu_quota(root), INT_MAX);
    put("proc/self/cgroup", "2:cpu:/m\n");
    assert_int_equal(apn_cpu_quota(root), INT_MAX);
}

static void missing_or_odd_files_mean_no_quota(void **state)
{
    (void)state;
    assert_int_equal(apn_cpu_quota(root), INT_MAX);
    put("proc/self/cgroup", "\n0\n0:\n0::/\n");
    assert_int_equal(apn_cpu_quota(root), INT_MAX);
    put("proc/self/mountinfo", "\n - cgroup2 \n" VERSION_2("/"));

    const char *const texts[] = {"", "100000", "100000 0", "9223372036854775807 1"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        put("sys/fs/cgroup/cpu.max", texts[i]);
        assert_int_equal(apn_cpu_quota(root), INT_MAX);
    }
}

#define IN_A_ROOT(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_ROOT(a_container_sees_its_group_at_the_top),
        IN_A_ROOT(the_tightest_of_nested_quotas_counts),
        IN_A_ROOT(version_1_is_read_where_it_has_the_controller),
        IN_A_ROOT(a_mount_may_show_only_a_part_of_the_tree),
        IN_A_ROOT(missing_or_odd_files_mean_no_quota),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
