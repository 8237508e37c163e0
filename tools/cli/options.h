/* The commands, their options, and what a command line asked for. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "apunn_vision.h"
#include "failure.h"

enum {
    DETECT = 1 << 0,
    CLASSIFY = 1 << 1,
    EMBED = 1 << 2,
    RUN = 1 << 3,
    BENCH = 1 << 4,
    EXPLAIN = 1 << 5,
    PROBE = 1 << 6,
    TRACK = 1 << 7,
    OBJECTS = 1 << 8,
    SEGMENT = 1 << 9,
    INFO = 1 << 10,
    FACE_COMMANDS = DETECT | TRACK | CLASSIFY | EMBED,
    PICTURE_COMMANDS = FACE_COMMANDS | OBJECTS | SEGMENT,
    FEEDING_COMMANDS = TRACK | CLASSIFY | EMBED | OBJECTS | SEGMENT | RUN | INFO,
    EVERY_COMMAND = (1 << 11) - 1
};

enum { ROTATE_AUTO = -1, LANDMARKS = 5 };

/* Points into argv. */
struct words {
    const char **items;
    size_t count;
};

static inline void words_add(struct words *words, const char *word)
{
    words->items = grow(words->items, words->count, sizeof *words->items);
    words->items[words->count++] = word;
}

struct size {
    int width, height;
};

/* Numbers for three channels. */
struct triple {
    bool given;
    float values[3];
};

/* One of the library's, or points of the user's own. */
struct face_template {
    int alignment;
    bool has_points;
    apunn_point points[LANDMARKS];
};

/* Where an enumeration has no "auto" of its own, -1 stands for "not given". */
struct options {
    const struct subcommand *command;
    apunn_context_options context;
    apunn_detect_options detect;
    struct words operands, tensors, shapes, pins;
    const char *model, *detector, *labels, *draw, *output_dir, *image, *trace, *machine;
    int help, json, wait, recursive, allow_damaged, all_sizes, runs, top;

    struct size frame_size;
    int frame_format, stride, range, matrix, rotation, mirror;

    struct size input_size;
    struct triple mean, scale, deviation;
    float crop;
    int order, axes, scores;

    apunn_track_options track; /* only what `detect` lacks */
    apunn_gallery gallery;     /* only its limits */
    struct face_template template;
    const char *embedder, *known;
    double fps;
    int live, faces;
    float margin;

    apunn_object_options objects; /* its threshold is also segment's */
    const char *mask, *cut_out;
    int whole;
};

struct subcommand {
    const char *name;
    unsigned bit;
    int (*run)(const struct options *options); /* gives the exit status */
    const char *arguments, *summary, *details;
};

/* The first entry for a value is its name, and later ones are aliases. NULL ends a list. */
struct choice {
    const char *name;
    int value;
};

extern const struct choice backend_choices[], memory_choices[], isa_choices[], precision_choices[];
const char *choice_name(const struct choice *choices, int value);

struct option_entry {
    const char *name;
    const char *placeholder; /* NULL for a flag */
    unsigned commands;
    size_t offset;                                 /* of its member of struct options */
    bool (*parse)(const char *text, void *member); /* NULL: one of `choices`, into an int */
    const char *help;
    const struct choice *choices;
};

extern const struct option_entry option_table[];
extern const size_t option_count;

/* argv[0] is the command's name. A failure is one of usage. Free the options in either case. */
bool options_parse(const struct subcommand *command, int argc, char **argv,
                   struct options *options);
void options_free(struct options *options);

/* Splits LAYER=BACKEND. The caller frees `layer`. */
bool parse_pin(const char *text, char **layer, apunn_backend *backend);

/* Says the latest failure as one of usage, and gives the exit status for it. */
int usage_error(const struct subcommand *command);

void print_overview(const struct subcommand *commands, size_t count);
void print_help(const struct subcommand *command);

/* For the shells' scripts. `words` are the arguments, up to the one that is being typed. */
void print_completions(const struct subcommand *commands, size_t command_count, char **words,
                       int count);

int command_detect(const struct options *options);
int command_track(const struct options *options);
int command_classify(const struct options *options);
int command_embed(const struct options *options);
int command_embed_whole(const struct options *options);
int command_objects(const struct options *options);
int command_segment(const struct options *options);
int command_info(const struct options *options);
int command_run(const struct options *options);
int command_bench(const struct options *options);
int command_explain(const struct options *options);
int command_probe(const struct options *options);

#endif
