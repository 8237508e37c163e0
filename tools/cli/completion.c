/* Offers the shells the words that may come next, from the tables of commands and options. */
#include "options.h"

#include <stdio.h>
#include <string.h>

/* Prints `stem` and `name` as one word, if that is how `typed` may go on. */
static void offer(const char *typed, const char *stem, const char *name, const char *help)
{
    char word[128];
    snprintf(word, sizeof word, "%s%s", stem, name);
    if (strncmp(word, typed, strlen(typed)) == 0) {
        printf("%s%s%s\n", word, help ? "\t" : "", help ? help : "");
    }
}

/* The option that a word such as "--backend" or "--backend=c" names, if it takes a value. */
static const struct option_entry *valued_option(const struct subcommand *command, const char *word)
{
    size_t length = strcspn(word, "=");

    for (size_t i = 0; strncmp(word, "--", 2) == 0 && i < option_count; i++) {
        const struct option_entry *entry = &option_table[i];
        if ((entry->commands & command->bit) && entry->placeholder &&
            strlen(entry->name) == length - 2 && strncmp(entry->name, word + 2, length - 2) == 0) {
            return entry;
        }
    }
    return NULL;
}

static void offer_values(const struct option_entry *entry, const char *stem, const char *typed)
{
    for (const struct choice *choice = entry->choices; choice && choice->name; choice++) {
        if (choice_name(entry->choices, choice->value) == choice->name) {
            offer(typed, stem, choice->name, NULL);
        }
    }
}

/* `words` follow the command's name. bash gives "--name=value" as three. */
static void offer_arguments(const struct subcommand *command, char **words, int count)
{
    const char *typed = words[count - 1];
    int before = count - 2;
    if (strcmp(typed, "=") == 0) {
        typed = "";
    } else if (before > 0 && strcmp(words[before], "=") == 0) {
        before--;
    }

    const struct option_entry *entry = NULL;
    if (before >= 0 && !strchr(words[before], '=')) {
        entry = valued_option(command, words[before]);
    }

    if (entry) {
        offer_values(entry, "", typed);
    } else if (strchr(typed, '=') && (entry = valued_option(command, typed))) {
        char stem[64];
        snprintf(stem, sizeof stem, "--%s=", entry->name);
        offer_values(entry, stem, typed);
    } else if (typed[0] == '-') {
        for (size_t i = 0; i < option_count; i++) {
            if (option_table[i].commands & command->bit) {
                offer(typed, "--", option_table[i].name, option_table[i].help);
            }
        }
    }
}

void print_completions(const struct subcommand *commands, size_t command_count, char **words,
                       int count)
{
    bool wants_command = count == 1 || (count == 2 && strcmp(words[0], "help") == 0);

    for (size_t i = 0; count > 0 && i < command_count; i++) {
        if (wants_command) {
            offer(words[count - 1], "", commands[i].name, commands[i].summary);
        } else if (strcmp(words[0], commands[i].name) == 0) {
            offer_arguments(&commands[i], words + 1, count - 1);
        }
    }

    if (count == 1 && words[0][0] == '-') {
        offer(words[0], "--", "help", "list the commands");
        offer(words[0], "--", "version", "print the version");
    }
}
