/* Failing with a message, and passing failures up. */
#ifndef APN_STATUS_H
#define APN_STATUS_H

#include "apunn.h"

#define APN_PRINTF(text, first) __attribute__((format(printf, text, first)))

enum { APN_MESSAGE_BYTES = 1024 };

/* Sets this thread's message. The arguments may include the present one. */
APN_PRINTF(1, 2) void apn_set_message(const char *format, ...);

/* Sets the message and yields `status`. A macro, so that analysers see which status it is. */
#define apn_fail(status, ...) (apn_set_message(__VA_ARGS__), (status))

/* Puts "`where`: " before the message and yields `status`. */
#define apn_fail_in(status, where) apn_fail(status, "%s: %s", where, apunn_last_error())

#define APN_TRY(call)                                                                              \
    do {                                                                                           \
        apunn_status apn_tried = (call);                                                           \
        if (apn_tried != APUNN_OK) {                                                               \
            return apn_tried;                                                                      \
        }                                                                                          \
    } while (0)

/* Structs that cross the API start with their size, which may be an older or a newer one's. */

/* Refuses a struct that is NULL or whose size has not been set. */
apunn_status apn_struct_check(const void *theirs, const char *name);

/* Overwrites the defaults in `ours` with as much as `theirs` has. NULL keeps the defaults. */
apunn_status apn_struct_read(void *ours, size_t our_size, const void *theirs, const char *name);

/* Fills `their_size` bytes from `ours`, with zeros past its end, and records that size. */
void apn_struct_write(void *theirs, size_t their_size, const void *ours, size_t our_size);

#endif
