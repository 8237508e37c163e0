/* Keeps the library's log messages until Python asks for them. A callback in Python would run on
 * the library's threads, where a garbage collection could close the very context that is logging,
 * and could be called while the interpreter shuts down. */
#include "apunn.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct kept_message {
    struct kept_message *earlier;
    void *context;
    int level;
    char text[];
};

/* Python reads this after each call, to see whether there is anything to take. */
APUNN_API struct kept_message *_Atomic apunn_latest_message;

APUNN_API void apunn_keep_message(void *context, apunn_log_level level, const char *text);

/* Gives the latest, or NULL. The caller frees it and each earlier one. */
APUNN_API struct kept_message *apunn_take_messages(void);

void apunn_keep_message(void *context, apunn_log_level level, const char *text)
{
    size_t bytes = strlen(text) + 1;
    struct kept_message *message = malloc(sizeof *message + bytes);
    if (!message) {
        return;
    }

    *message = (struct kept_message){apunn_latest_message, context, (int)level};
    memcpy(message->text, text, bytes);
    while (!atomic_compare_exchange_weak(&apunn_latest_message, &message->earlier, message)) {
    }
}

struct kept_message *apunn_take_messages(void)
{
    return atomic_exchange(&apunn_latest_message, NULL);
}
