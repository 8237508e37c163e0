/* A marker is an empty file, which even a full disk takes, and its process holds a lock on it. One
 * without a lock was left behind. The process may as well have been killed or lost its power, so a
 * suspect's marker expires. A culprit's, for which the driver is known to be to blame, does not. */
#include "run/marker.h"

#include "base/folders.h"
#include "base/thread.h"

#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SUSPECT "warming"
#define CULPRIT "crashed"

enum { SUSPICION_S = 24 * 3600, PLACES = 2 };

static struct {
    pthread_mutex_t lock;
    _Atomic pid_t process;
    int users, exit_handlers;
    bool exiting;
    bool second_try; /* this process goes where a suspect's marker has expired */
    int file;
    char path[PATH_MAX], culprit_path[PATH_MAX];
} marker = {.lock = PTHREAD_MUTEX_INITIALIZER, .file = -1};

/* The places are the cache, unless nothing can be written or removed there, and then the user's
 * runtime folder. */
static bool find_path(const apn_cache *cache, int place, const char *kind, uint64_t installation,
                      const char *suffix, char path[PATH_MAX])
{
    char folder[PATH_MAX];
    const apn_cache runtime = {.folder = folder};
    bool exists = place == 0 ? apn_cache_is_writable(cache)
                             : apn_user_folder("XDG_RUNTIME_DIR", NULL, folder);
    return exists &&
           apn_cache_path(place == 0 ? cache : &runtime, kind, installation, suffix, path);
}

/* Seconds since a marker was left behind at `path`; negative if none was. */
static double age_at(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        return -1;
    }

    /* Its owner may have lifted it since it was opened. A board's clock may have gone back. */
    struct stat facts;
    bool left = flock(file, LOCK_SH | LOCK_NB) == 0 && fstat(file, &facts) == 0 && facts.st_nlink;
    close(file);
    return left ? (double)llabs((long long)time(NULL) - facts.st_mtime) : -1;
}

apunn_status apn_marker_check(const apn_cache *cache, uint64_t installation)
{
    char path[PATH_MAX];
    for (int place = 0; place < PLACES; place++) {
        if (find_path(cache, place, CULPRIT, installation, "", path) && age_at(path) >= 0) {
            return apn_fail(APUNN_ERROR_DEVICE,
                            "the OpenCL driver crashed an earlier process during its warm-up; it "
                            "is tried again when the drivers change, or by `apunn probe`");
        }

        double age = find_path(cache, place, SUSPECT, installation, "", path) ? age_at(path) : -1;
        if (age >= 0 && age < SUSPICION_S) {
            return apn_fail(APUNN_ERROR_DEVICE,
                            "an earlier process crashed or was killed during the OpenCL driver's "
                            "warm-up; it is tried again after a day, when the drivers change, or "
                            "by `apunn probe`");
        }
    }
    return APUNN_OK;
}

void apn_marker_forget(const apn_cache *cache, uint64_t installation)
{
    char path[PATH_MAX];
    for (int place = 0; place < PLACES; place++) {
        if (find_path(cache, place, CULPRIT, installation, "", path)) {
            unlink(path);
        }
        if (find_path(cache, place, SUSPECT, installation, "", path)) {
            unlink(path);
        }
    }
}

/* The file is locked before it gets its name, so that nobody takes it for one left behind. */
static void create(const apn_cache *cache, int place, uint64_t installation)
{
    char draft[PATH_MAX];
    if (!find_path(cache, place, SUSPECT, installation, "", marker.path) ||
        !find_path(cache, place, CULPRIT, installation, "", marker.culprit_path) ||
        !find_path(cache, place, SUSPECT, installation, ".XXXXXX", draft)) {
        return;
    }

    /* Two deaths in a row are no coincidence. */
    if (age_at(marker.path) >= SUSPICION_S) {
        marker.second_try = true;
        unlink(marker.path);
    }
    if (marker.second_try) {
        snprintf(marker.path, sizeof marker.path, "%s", marker.culprit_path);
    }

    marker.file = apn_cache_open_draft(draft);
    if (marker.file >= 0 &&
        (flock(marker.file, LOCK_EX | LOCK_NB) != 0 || rename(draft, marker.path) != 0)) {
        unlink(draft);
        close(marker.file);
        marker.file = -1;
    }
}

/* Another process may have put its own marker in this one's place, which then stays. */
static void remove_own(void)
{
    struct stat facts;
    if (marker.file < 0) {
        return;
    }

    if (fstat(marker.file, &facts) == 0 && facts.st_nlink > 0) {
        unlink(marker.path);
    }
    close(marker.file);
    marker.file = -1;
}

/* The library's threads block every signal, even those that no application would, and the threads
 * that a driver starts from them inherit that. */
static bool is_drivers_thread(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return sigismember(&blocked, SIGILL) && sigismember(&blocked, SIGRTMAX - 1);
}

static void at_exit(void)
{
    if (marker.process != apn_process()) {
        return;
    }

    pthread_mutex_lock(&marker.lock);
    if (!is_drivers_thread()) {
        remove_own();
    } else if (marker.file >= 0) {
        rename(marker.path, marker.culprit_path);
        close(marker.file);
        marker.file = -1;
    }
    marker.exiting = true;
    pthread_mutex_unlock(&marker.lock);
}

void apn_marker_place(const apn_cache *cache, uint64_t installation)
{
    pthread_mutex_lock(&marker.lock);
    marker.process = apn_process();
    marker.users++;

    /* The first marker covers the loading of the drivers. The second handler then runs ahead of
     * their destructors, which may well crash a thread that is still compiling. */
    if (marker.exit_handlers < 2 && atexit(at_exit) == 0) {
        marker.exit_handlers++;
    }
    for (int place = 0; place < PLACES && marker.file < 0 && !marker.exiting; place++) {
        create(cache, place, installation);
    }
    pthread_mutex_unlock(&marker.lock);
}

void apn_marker_lift(void)
{
    pthread_mutex_lock(&marker.lock);
    assert(marker.users > 0);
    if (--marker.users == 0) {
        remove_own();
    }
    pthread_mutex_unlock(&marker.lock);
}
