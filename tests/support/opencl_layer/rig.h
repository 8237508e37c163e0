/* An OpenCL layer that sits between a program and its driver, to count calls, play a stricter
 * device and break things on demand. The ICD loader inserts it when OPENCL_LAYERS names it.
 *
 *   RIG_STRICT=1.2         an OpenCL 1.2 device with Kalindi's limits, whose maps move the data
 *   RIG_STRICT=coarse-svm  the same with OpenCL 2.0's coarse-grain SVM
 *   RIG_AS_GPU=1           every device reports that it is a GPU
 *   RIG_LAUNCH_DELAY_US=N  each kernel launch takes so much longer
 *   RIG_EMBEDDED=LACK      the embedded profile, lacking "arguments", "int64", "infinity" or ""
 *   RIG_COMPILER=FLAW      kernels report that tiles of over 16 sums spill ("spills"), or that a
 *                          work-group holds only 32 items ("small-groups")
 *   RIG_CRASH=HOW          clBuildProgram ends the process by "abort", "exit", or "exit-elsewhere"
 *                          on a thread of its own; or with "hang" it says so on standard output
 *                          and never returns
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

/* Makes that call of a function, or of any for "", block until rig_reset. */
RIG_API void rig_hold_call(const char *function, long number);

/* Makes each launch seem to run for so long, and clWaitForEvents keep a core busy meanwhile, as
 * Intel's does. rig_spins counts the waits that did. */
RIG_API void rig_spin_in_waits(long microseconds);
RIG_API long rig_spins(void);

/* These make some launches take so much longer for each thousand work-items, by every clock: those
 * with a buffer that has one of these flags (the fine-grain flag stands for all SVM), and those on
 * the platform's device of that index. */
RIG_API void rig_slow_memory(unsigned long flags, long microseconds);
RIG_API void rig_slow_device(int index, long microseconds);

/* The most time that the device has spent on the launches of one submission since rig_reset. Only
 * those count whose times the program has asked for. */
RIG_API double rig_longest_submission_ms(void);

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
