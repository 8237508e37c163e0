/* An OpenCL layer that sits between a program and its driver, to count calls, play a stricter
 * device and break things on demand. The ICD loader inserts it when OPENCL_LAYERS names it.
 *
 *   RIG_STRICT=1.2         an OpenCL 1.2 device with Kalindi's limits, whose maps move the data
 *   RIG_STRICT=coarse-svm  the same with OpenCL 2.0's coarse-grain SVM
 *   RIG_AS_GPU=1           every device reports that it is a GPU
 *   RIG_LAUNCH_DELAY_US=N  each kernel launch takes so much longer
 *
 * A strict device prints what it objects to on standard error. A test that loads this library too
 * steers it through the functions below, from any thread. Calls and launches are numbered from 1,
 * starting with the next one. */
#ifndef RIG_H
#define RIG_H

#define RIG_API __attribute__((visibility("default")))

/* Calls so far of the function with that name, or of all for NULL; -1 for one that is not known. */
RIG_API long rig_count(const char *function);

/* The name of each function that is counted, from 0; NULL past the last. */
RIG_API const char *rig_function(int index);

/* How often the strict device has objected. */
RIG_API long rig_complaints(void);

/* Makes `count` calls of a function, or of any for "", fail from call number `first` on. */
RIG_API void rig_fail_calls(const char *function, long first, long count, int error);

/* Makes that call block until rig_reset, as a driver does that is busy compiling. */
RIG_API void rig_hold_call(long number);

/* Accepts that launch, but keeps it and all that is queued behind it waiting until rig_reset. */
RIG_API void rig_hang_launch(long number);

/* Lets no kernel start until 2 ms after the host asks after an event, so that a missing wait shows.
 */
RIG_API void rig_start_late(void);

/* From that launch on, kernels are accepted but not run, and every event reports an error. */
RIG_API void rig_lose_device(long number);

/* On a strict device, spoils what is written by kernels whose names contain `kernel`. */
RIG_API void rig_corrupt(const char *kernel);

/* The function or kind of command that the latest fault struck; NULL if none has since rig_reset.
 */
RIG_API const char *rig_struck(void);

/* Ends every fault, and lets go of whatever is held. */
RIG_API void rig_reset(void);

#endif
