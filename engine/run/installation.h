/* What is installed for OpenCL, as far as can be told without loading any of it. */
#ifndef APN_INSTALLATION_H
#define APN_INSTALLATION_H

#include <stdint.h>

/* A hash that changes with the drivers' files, the GPUs' device nodes, the kernel, the variables
 * that drivers read and this library's version, but not from boot to boot. `library` is the one to
 * be loaded, or NULL for the system's ICD loader. */
uint64_t apn_installation_key(const char *library);

#endif
