/* Prints JSON as whole lines that are safe for a terminal. */
#include "json_output.h"

#include "array.h"
#include "console.h"
#include "utf8.h"

#include <stdlib.h>

static void *allocate_bytes(size_t size)
{
    return allocate(size, 1);
}

void json_open(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate_bytes, free});
}

/* cJSON leaves DEL and the C1 controls as they are, and a terminal would obey them. */
static void put_escaped(const char *text)
{
    const char *plain = text;

    while (*text) {
        struct character character = utf8_character(text);

        if (is_control(character)) {
            fwrite(plain, 1, (size_t)(text - plain), stdout);
            printf("\\u%04x", (unsigned)character.code);
            plain = text + character.length;
        }
        text += character.length;
    }
    puts(plain);
}

void json_write(const cJSON *value)
{
    char *text = cJSON_PrintUnformatted(value);

    begin_result();
    put_escaped(text);
    end_result();

    cJSON_free(text);
}

void json_print(cJSON *value)
{
    json_write(value);
    cJSON_Delete(value);
}

void print_tensor(const apunn_tensor *tensor)
{
    print_text(stdout, tensor->name);
    printf(", %s", apunn_type_name(tensor->type));
    if (tensor->rank > 0) {
        printf(" %s", shape_text(tensor->shape, tensor->rank).text);
    }
    if (tensor->scale != 0) {
        printf(", scale %g, zero point %d", tensor->scale, tensor->zero_point);
    }
    putchar('\n');
}
