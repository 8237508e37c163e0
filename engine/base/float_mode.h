/* The floating-point mode in which the library computes, whatever its caller's is. */
#ifndef APN_FLOAT_MODE_H
#define APN_FLOAT_MODE_H

#include <stdint.h>

/* Switches this thread to rounding to nearest, no traps and denormals as zero, which can otherwise
 * slow a kernel a hundredfold. Returns the former mode, flags included, to be restored. */
uint64_t apn_float_mode_enter(void);
void apn_float_mode_restore(uint64_t mode);

static inline void apn_float_mode_leave(const uint64_t *former)
{
    apn_float_mode_restore(*former);
}

/* The first line of a public function that computes: the mode lasts until it returns. A compiler
 * may put off arithmetic until after that, so a float that is returned must first be stored in a
 * volatile variable. */
#define APN_GUARD_FLOAT_MODE                                                                       \
    __attribute__((cleanup(apn_float_mode_leave), unused)) const uint64_t apn_callers_float_mode = \
        apn_float_mode_enter()

#endif
