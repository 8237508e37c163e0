/* Formats a message for the caller's log callback. */
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

void apn_log(const apn_logger *logger, apunn_log_level level, const char *format, ...)
{
    if (!logger || !logger->callback || level > logger->level) {
        return;
    }

    char text[APN_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    logger->callback(logger->user, level, text);
}
