/* Messages for the caller's log callback. */
#ifndef APN_LOG_H
#define APN_LOG_H

#include "base/status.h"

typedef struct apn_logger {
    apunn_log_callback callback;
    void *user;
    apunn_log_level level;
} apn_logger;

APN_PRINTF(3, 4)
void apn_log(const apn_logger *logger, apunn_log_level level, const char *format, ...);

#endif
