/* The processor time that a container or a service manager allows this process. */
#ifndef APN_QUOTA_H
#define APN_QUOTA_H

/* The tightest quota of the process's control group and those above it, of either version, in CPUs
 * rounded up. INT_MAX if there is none. `root` goes before every path: "" but in tests. */
int apn_cpu_quota(const char *root);

#endif
