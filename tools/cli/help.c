/* Prints the help, from the tables of commands and options. */
#include "values.h"

#include <stdio.h>
#include <string.h>

enum { HELP_COLUMN = 26, LINE_WIDTH = 80 };

/* Fills lines from `indent` on; the cursor is at `column`. */
static void print_wrapped(const char *text, int column, int indent)
{
    while (*text) {
        int length = (int)strcspn(text, " ");

        if (column > indent && column + 1 + length > LINE_WIDTH) {
            putchar('\n');
            column = 0;
        }

        int gap = column < indent ? indent - column : column > 0;
        column += printf("%*s%.*s", gap, "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static void print_option(const struct option_entry *entry)
{
    static const char *const with_letter[] = {"model", "recursive", "help"};
    char text[512];
    int column = printf("  ");

    for (size_t i = 0; i < COUNT(with_letter); i++) {
        if (strcmp(entry->name, with_letter[i]) == 0) {
            column += printf("-%c, ", entry->name[0]);
        }
    }

    column += printf("--%s %s", entry->name, entry->placeholder ? entry->placeholder : "");
    int length = snprintf(text, sizeof text, "%s%s", entry->help, entry->choices ? ": " : "");
    if (entry->choices) {
        list_choices(entry->choices, text + length, sizeof text - length);
    }
    print_wrapped(text, column, HELP_COLUMN);
}

void print_help(const struct subcommand *command)
{
    printf("Usage: apunn %s [OPTION]... %s\n\n", command->name, command->arguments);
    print_wrapped(command->details, 0, 0);

    for (int common = 0; common <= 1; common++) {
        puts(common ? "\nOptions of every command:" : "\nOptions:");

        for (size_t i = 0; i < option_count; i++) {
            unsigned commands = option_table[i].commands;

            if ((commands & command->bit) && (commands == EVERY_COMMAND) == common) {
                print_option(&option_table[i]);
            }
        }
    }
}

void print_overview(const struct subcommand *commands, size_t count)
{
    puts("Usage: apunn COMMAND [OPTION]...\n\n"
         "Runs convolutional networks on the CPU and on a GPU that shares its memory.\n\n"
         "Commands:");

    for (size_t i = 0; i < count; i++) {
        printf("  %-10s%s\n", commands[i].name, commands[i].summary);
    }

    puts("\nExamples:\n"
         "  apunn-fetch yunet\n"
         "  apunn detect photo.jpg --draw faces.png\n"
         "  apunn detect --json --recursive --min-face 80 ~/Pictures\n"
         "  ffmpeg -i /dev/video0 -pix_fmt yuv420p -f yuv4mpegpipe - | apunn detect -\n"
         "  apunn explain model.onnx --shape 1x3x480x640\n\n"
         "'apunn COMMAND --help' lists a command's options; 'apunn --version' gives the\n"
         "version. The exit status is 0 for success, 1 if an input or the model failed,\n"
         "and 2 for wrong usage.");
}
