/* Threads, and the cores that they may run on. */
#include "base/thread.h"

#include "base/numbers.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* OpenCL compilers run on the warm-up thread, and musl's default of 128 KB is too little. */
enum { STACK_BYTES = 8 << 20, MASK_BITS = 256 };

apunn_status apn_thread_start(pthread_t *thread, void *(*entry)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);

    sigset_t all;
    sigset_t former;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    int error = pthread_create(thread, &attributes, entry, argument);
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    pthread_attr_destroy(&attributes);

    if (error) {
        return apn_fail(APUNN_ERROR_SYSTEM, "cannot start a thread: %s", strerror(error));
    }
    return APUNN_OK;
}

static pid_t known_process;

static void learn_process(void)
{
    known_process = getpid();
}

static void follow_forks(void)
{
    if (pthread_atfork(NULL, NULL, learn_process) == 0) {
        learn_process();
    }
}

pid_t apn_process(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, follow_forks);
    return known_process ? known_process : getpid();
}

/* The CPUs of the mask or, without one, those that this thread may use. */
static cpu_set_t allowed_cpus(const apn_thread_options *options)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    long present = sysconf(_SC_NPROCESSORS_CONF);
    for (int cpu = 0; cpu < APN_MIN(MASK_BITS, present); cpu++) {
        if (options->cpu_mask[cpu / 64] >> (cpu % 64) & 1) {
            CPU_SET(cpu, &cpus);
        }
    }

    const uint64_t *mask = options->cpu_mask;
    if (!(mask[0] | mask[1] | mask[2] | mask[3]) && sched_getaffinity(0, sizeof cpus, &cpus) != 0) {
        CPU_SET(0, &cpus);
    }
    return cpus;
}

void apn_thread_enter(const char *name, const apn_thread_options *options)
{
    pthread_setname_np(pthread_self(), name);

    const uint64_t *mask = options->cpu_mask;
    if (mask[0] | mask[1] | mask[2] | mask[3]) {
        cpu_set_t cpus = allowed_cpus(options);
        sched_setaffinity(0, sizeof cpus, &cpus);
    }

    /* On Linux a priority belongs to one thread. Raising it may be refused, which does no harm. */
    if (options->niceness) {
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + options->niceness);
    }
}

/* One line of the kernel's description of a CPU; empty where there is none. */
typedef struct cpu_fact {
    char text[64];
} cpu_fact;

static cpu_fact read_fact(int cpu, const char *name)
{
    char path[128];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/%s", cpu, name);

    cpu_fact fact = {""};
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(fact.text, sizeof fact.text, file)) {
            fact.text[0] = '\0';
        }
        fclose(file);
    }
    return fact;
}

int apn_fast_cores(const apn_thread_options *options)
{
    cpu_set_t cpus = allowed_cpus(options);
    long capacity[MASK_BITS];
    long fastest = 0;
    int cores = 0;

    cpu_set_t seen;
    CPU_ZERO(&seen);
    for (int cpu = 0; cpu < CPU_SETSIZE && cores < MASK_BITS; cpu++) {
        if (!CPU_ISSET(cpu, &cpus)) {
            continue;
        }

        /* A core goes by the number of its first SMT sibling. */
        cpu_fact siblings = read_fact(cpu, "topology/thread_siblings_list");
        int core = siblings.text[0] ? (int)strtol(siblings.text, NULL, 10) : cpu;
        if (!CPU_ISSET(core, &seen)) {
            CPU_SET(core, &seen);
            capacity[cores] = strtol(read_fact(cpu, "cpu_capacity").text, NULL, 10);
            fastest = APN_MAX(fastest, capacity[cores]);
            cores++;
        }
    }

    int fast = 0;
    for (int core = 0; core < cores; core++) {
        fast += capacity[core] * 3 >= fastest * 2;
    }
    return fast;
}

size_t apn_core_cache_bytes(void)
{
    long kilobytes = strtol(read_fact(0, "cache/index2/size").text, NULL, 10);
    if (kilobytes <= 0) {
        return 256 << 10;
    }

    int sharers = 0;
    cpu_fact map = read_fact(0, "cache/index2/shared_cpu_map");
    for (const char *digit = map.text; *digit; digit++) {
        sharers += __builtin_popcountl(strtoul((char[]){*digit, '\0'}, NULL, 16));
    }

    /* Two sharers are SMT siblings, of which only one gets a thread. */
    return ((size_t)kilobytes << 10) / (size_t)(sharers > 2 ? sharers : 1);
}
