/* What the parts of the layer share. A call is counted (calls.c), may be failed or held (faults.c)
 * or slowed (speed.c), is held to a strict device's rules (device.c, memory.c, launch.c), and then
 * reaches the driver.
 */
#ifndef RIG_LAYER_H
#define RIG_LAYER_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_0_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS

#include "rig.h"

#include <CL/cl_layer.h>
#include <stdbool.h>
#include <stdlib.h>

/* The parameters that end every enqueueing function. */
#define WAIT_PARAMETERS cl_uint wait_count, const cl_event *wait_list, cl_event *event
#define WAIT_ARGUMENTS wait_count, wait_list, event

#define INFO_PARAMETERS cl_uint name, size_t size, void *value, size_t *needed
#define INFO_ARGUMENTS name, size, value, needed

#define LAUNCH_PARAMETERS                                                                          \
    cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *origin,                  \
        const size_t *global, const size_t *local, WAIT_PARAMETERS
#define LAUNCH_ARGUMENTS queue, kernel, rank, origin, global, local, WAIT_ARGUMENTS

enum { STRICT_GROUP_SIZE = 256, STRICT_LOCAL_BYTES = 32768 };

typedef enum rig_strictness { STRICT_OFF, STRICT_1_2, STRICT_COARSE_SVM } rig_strictness;

extern const cl_icd_dispatch *driver;
extern rig_strictness strictness;

/* A test that runs out of memory has nothing left to show. */
static inline void *checked(void *memory)
{
    if (!memory) {
        abort();
    }
    return memory;
}

void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Gives the error with which this call must fail, or CL_SUCCESS. It may block first. */
cl_int fault_for_call(const char *function);

/* Whether the results of the kernel of that name are to be spoiled. */
bool fault_corrupts(const char *kernel);

/* Each puts its own functions into `table`. The last two call on to what was there. */
void install_device(cl_icd_dispatch *table);
void install_memory(cl_icd_dispatch *table);
void install_launch(cl_icd_dispatch *table);
void install_faults(cl_icd_dispatch *table);
void install_speed(cl_icd_dispatch *table);

void reset_speed(void);

/* A buffer or SVM allocation of a strict device. */
typedef struct rig_memory {
    cl_mem buffer; /* the device's side of it */
    size_t size;
    cl_map_flags mapped; /* all the ways in which any part is mapped now */
} rig_memory;

/* `handle` is a cl_mem or points into an SVM allocation. False if it is neither. */
bool memory_find(const void *handle, rig_memory *memory);

/* The address at which the device sees this SVM pointer; NULL if it is none. */
void *memory_device_address(const void *pointer);

#endif
