/* Status texts, the thread's last message, and structs that carry their size. */
#include "base/status.h"

#include "base/numbers.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LARGEST_STRUCT = 4096 };

static _Thread_local char message[APN_MESSAGE_BYTES];

const char *apunn_version(void)
{
    return APUNN_VERSION;
}

const char *apunn_status_text(apunn_status status)
{
#define STATUS_TEXT(name, value, text) [name] = (text),
    static const char *const texts[] = {APUNN_STATUSES(STATUS_TEXT)};
#undef STATUS_TEXT

    return (size_t)status < APN_COUNT(texts) ? texts[status] : "unknown status";
}

const char *apunn_last_error(void)
{
    return message;
}

void apn_set_message(const char *format, ...)
{
    char text[APN_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* Names from a file may hold control characters, and a message is one line. */
    size_t length = strlen(text);
    for (size_t i = 0; i < length; i++) {
        message[i] = (char)((unsigned char)text[i] < ' ' ? '?' : text[i]);
    }
    message[length] = '\0';
}

apunn_status apn_struct_check(const void *theirs, const char *name)
{
    if (!theirs) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "%s is NULL", name);
    }

    size_t size = *(const size_t *)theirs;
    if (size <= sizeof(size_t) || size > LARGEST_STRUCT) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "%s.size is %zu; it must be the size of the struct",
                        name, size);
    }
    return APUNN_OK;
}

apunn_status apn_struct_read(void *ours, size_t our_size, const void *theirs, const char *name)
{
    if (theirs) {
        APN_TRY(apn_struct_check(theirs, name));
        memcpy(ours, theirs, APN_MIN(our_size, *(const size_t *)theirs));
        *(size_t *)ours = our_size;
    }
    return APUNN_OK;
}

void apn_struct_write(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
    if (!theirs || their_size < sizeof(size_t)) {
        return;
    }

    memset(theirs, 0, their_size);
    memcpy(theirs, ours, APN_MIN(our_size, their_size));
    *(size_t *)theirs = their_size;
}
