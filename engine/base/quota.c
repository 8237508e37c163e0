/* Finds the process's control group among the mounts, and reads its CPU quota. */
#include "base/quota.h"

#include "base/numbers.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* The first or second number of a file; 0 if it has no such number. */
static long long read_number(const char *folder, const char *name, bool second)
{
    char text[64];
    FILE *file = open_in(folder, name);
    if (!file) {
        return 0;
    }
    bool read = fgets(text, sizeof text, file);
    fclose(file);
    return read ? strtoll(text + (second ? strcspn(text, " ") : 0), NULL, 10) : 0;
}

/* A group without a quota says "max" in version 2, and -1 in version 1. */
static int quota_of(const char *folder, bool version_2)
{
    long long time = read_number(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    if (time <= 0) {
        return INT_MAX;
    }
    long long period = read_number(folder, version_2 ? "cpu.max" : "cpu.cfs_period_us", version_2);
    return period > 0 ? (int)APN_MIN((time - 1) / period + 1, INT_MAX) : INT_MAX;
}

static bool lists_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));) {
        if (strcmp(name, "cpu") == 0) {
            return true;
        }
    }
    return false;
}

/* Lines are "number:controllers:group", and version 2's has no controllers. Version 1 comes first
 * where it has the CPU controller, since only one of them can. */
static bool find_group(const char *root, char group[PATH_MAX], bool *version_2)
{
    FILE *file = open_in(root, "proc/self/cgroup");
    bool found = false;
    char line[PATH_MAX];

    while (file && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        bool unified = rest && !*controllers;
        if (rest && (unified ? !found : lists_cpu(controllers))) {
            snprintf(group, PATH_MAX, "%s", strsep(&rest, "\n"));
            *version_2 = unified;
            found = true;
        }
    }
    if (file) {
        fclose(file);
    }
    return found;
}

/* The table of mounts writes a space or a backslash in a path as \ and three octal digits. */
static char *unescape(char *path)
{
    char *to = path;
    for (const char *from = path; *from; to++) {
        bool escaped = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = (char)(escaped ? strtol((char[]){from[1], from[2], from[3], 0}, NULL, 8) : *from);
        from += escaped ? 4 : 1;
    }
    *to = '\0';
    return path;
}

/* A line is "id parent device shown point options... - type source options". A container's mount
 * often shows only its own group, so the groups above it cannot be read. */
static int quota_under_mount(const char *root, char *line, const char *group, bool version_2)
{
    char *system = strstr(line, version_2 ? " - cgroup2 " : " - cgroup ");
    line[strcspn(line, "\n")] = '\0';
    if (!system || !(version_2 || lists_cpu(strrchr(system, ' ') + 1))) {
        return INT_MAX;
    }

    char *fields[5];
    for (size_t i = 0; i < APN_COUNT(fields); i++) {
        fields[i] = strsep(&line, " ");
    }
    if (!line) {
        return INT_MAX;
    }

    const char *shown = unescape(fields[3]);
    size_t hidden = strcmp(shown, "/") == 0 ? 0 : strlen(shown);
    char folder[PATH_MAX];
    int length = snprintf(folder, sizeof folder, "%s%s%s", root, unescape(fields[4]),
                          group + strnlen(group, hidden));
    if (strncmp(group, shown, hidden) != 0 || (group[hidden] && group[hidden] != '/') ||
        length >= (int)sizeof folder) {
        return INT_MAX;
    }

    int tightest = quota_of(folder, version_2);
    const char *below_mount = folder + length - strlen(group + hidden);
    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        int quota = quota_of(folder, version_2);
        tightest = APN_MIN(tightest, quota);
    }
    return tightest;
}

int apn_cpu_quota(const char *root)
{
    char group[PATH_MAX];
    bool version_2 = false;
    FILE *mounts =
        find_group(root, group, &version_2) ? open_in(root, "proc/self/mountinfo") : NULL;
    if (!mounts) {
        return INT_MAX;
    }

    int tightest = INT_MAX;
    char line[2 * PATH_MAX];
    while (fgets(line, sizeof line, mounts)) {
        int quota = quota_under_mount(root, line, group, version_2);
        tightest = APN_MIN(tightest, quota);
    }
    fclose(mounts);
    return tightest;
}
