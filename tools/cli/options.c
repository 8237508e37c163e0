/* Turns a command line into struct options, and refuses one that makes no sense. */
#include "options.h"

#include "console.h"
#include "values.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

/* What getopt_long returns for an operand, and for the table's first entry. */
enum { OPERAND = 1, FIRST_ENTRY = 256 };

static void set_defaults(const struct subcommand *command, struct options *options)
{
    *options = (struct options){
        .command = command, .range = -1, .order = -1, .crop = -1, .fps = 30, .margin = -1};
    apunn_context_defaults(&options->context, sizeof options->context);
    apunn_detect_defaults(&options->detect, sizeof options->detect);
    apunn_track_defaults(&options->track, sizeof options->track);
    apunn_object_defaults(&options->objects, sizeof options->objects);
    apunn_gallery_defaults(&options->gallery, sizeof options->gallery);
}

static struct option *list_long_options(unsigned command)
{
    struct option *list = allocate(option_count + 1, sizeof *list);
    struct option *next = list;

    for (size_t i = 0; i < option_count; i++) {
        const struct option_entry *entry = &option_table[i];

        if (entry->commands & command) {
            int argument = entry->placeholder ? required_argument : no_argument;

            *next++ = (struct option){entry->name, argument, NULL, FIRST_ENTRY + (int)i};
        }
    }
    return list;
}

static bool store(const struct option_entry *entry, const char *text, struct options *options)
{
    void *member = (char *)options + entry->offset;
    bool ok = entry->parse ? entry->parse(text, member) : find_choice(entry->choices, text, member);

    return ok || fail("--%s takes %s, not '%s'", entry->name, failure_text(), text);
}

/* `run MODEL --input a.npy b.npy` gives two tensors; the model may also come after them. */
static void add_operand(const char *word, struct options *options)
{
    const char *extension = strrchr(word, '.');
    bool is_tensor = options->operands.count > 0 || (extension && strcmp(extension, ".npy") == 0);

    words_add(options->tensors.count && is_tensor ? &options->tensors : &options->operands, word);
}

/* getopt_long also takes abbreviations, which any new option could break. */
static bool is_abbreviated(int code, const char *word)
{
    return code >= FIRST_ENTRY &&
           strcspn(word + 2, "=") < strlen(option_table[code - FIRST_ENTRY].name);
}

static bool take(int code, const char *word, struct options *options)
{
    switch (is_abbreviated(code, word) ? '?' : code) {
    case OPERAND:
        add_operand(optarg, options);
        return true;
    case 'm':
        options->model = optarg;
        return true;
    case 'r':
        options->recursive = 1;
        return true;
    case 'h':
        options->help = 1;
        return true;
    case ':':
        return fail("%s needs a value", word);
    case '?':
        return fail("%s has no option '%s'", options->command->name, word);
    default:
        return store(&option_table[code - FIRST_ENTRY], optarg, options);
    }
}

static bool take_all(int argc, char **argv, struct options *options)
{
    unsigned command = options->command->bit;
    struct option *list = list_long_options(command);
    const char *letters = command & PICTURE_COMMANDS ? "-:hm:r" : "-:hm:";
    bool ok = true;

    while (ok) {
        const char *word = argv[optind];
        int code = getopt_long(argc, argv, letters, list, NULL);

        if (code == -1) {
            break;
        }
        ok = take(code, word, options);
    }

    while (ok && optind < argc) {
        add_operand(argv[optind++], options);
    }

    free(list);
    return ok;
}

static bool check_face_options(const struct options *options)
{
    unsigned command = options->command->bit;
    const apunn_detect_options *detect = &options->detect;
    bool asks_for_faces = options->margin >= 0 || options->detector || options->draw ||
                          detect->threshold >= 0 || detect->nms >= 0 || detect->min_face > 0 ||
                          detect->max_face > 0 || detect->max_faces || detect->native ||
                          options->rotation == ROTATE_AUTO;

    if (command == TRACK && !options->known != !options->embedder) {
        return fail("naming people needs both --embedder and --known");
    }
    if (command == CLASSIFY && asks_for_faces && !options->faces) {
        return fail("--rotate auto, --margin, --draw and the detector's options are for --faces");
    }
    if (options->whole && (asks_for_faces || options->known)) {
        return fail("--whole looks for no faces: leave out --known, --draw, --rotate auto and the "
                    "detector's options");
    }
    return !options->faces || options->crop < 0 ||
           fail("--crop is for a whole picture: --faces takes --margin");
}

static bool is_same(const char *one, const char *other)
{
    return one && other && strcmp(one, other) == 0;
}

static bool check_drawings(const struct options *options)
{
    if (is_same(options->draw, options->mask) || is_same(options->draw, options->cut_out) ||
        is_same(options->mask, options->cut_out)) {
        return fail("--draw, --mask and --cut-out each need a name of their own");
    }
    return !options->json || !is_same(options->draw, "-") ||
           fail("--json and --draw - would both write to standard output: give one");
}

static bool check_deviation(const struct options *options)
{
    const float *values = options->deviation.values;

    if (options->deviation.given && options->scale.given) {
        return fail("--scale and --std say the same thing: give one");
    }
    return !options->deviation.given || (values[0] && values[1] && values[2]) ||
           fail("--std cannot be 0");
}

static bool check_picture_command(const struct options *options)
{
    const apunn_detect_options *detect = &options->detect;
    const char *name = options->command->name;

    if (!options->model && !(options->command->bit & (DETECT | TRACK))) {
        return fail("%s needs a model: -m MODEL", name);
    }
    if (!options->operands.count) {
        return fail("%s needs an image, a folder, or - for standard input", name);
    }
    if (!options->frame_size.width != !options->frame_format) {
        return fail("raw video needs both --size and --format");
    }
    if (options->stride && !options->frame_format) {
        return fail("--stride is for raw video: give --size and --format too");
    }
    if (detect->max_face > 0 && detect->min_face > detect->max_face) {
        return fail("--min-face is larger than --max-face");
    }
    return (options->crop != 0 || fail("--crop cannot be 0")) && check_face_options(options) &&
           check_drawings(options);
}

/* Also takes the model from the first operand, where -m has not named one. */
static bool check_model_command(struct options *options)
{
    unsigned command = options->command->bit;
    size_t taken = 0;

    if (!options->model && command != PROBE) {
        if (!options->operands.count) {
            return fail("%s needs a model", options->command->name);
        }
        options->model = options->operands.items[taken++];
    }

    while (command == RUN && taken < options->operands.count) {
        words_add(&options->tensors, options->operands.items[taken++]);
    }
    if (options->operands.count > taken) {
        return fail("unexpected argument '%s'", options->operands.items[taken]);
    }
    if (command == RUN && !options->output_dir) {
        return fail("run needs --output-dir DIR");
    }
    if (command == EXPLAIN && options->shapes.count > 1) {
        return fail("explain takes one --shape");
    }
    if (options->image && options->shapes.count) {
        return fail("--image sets the shape: leave --shape out");
    }
    return options->image || !options->all_sizes || fail("--all-sizes needs --image");
}

bool options_parse(const struct subcommand *command, int argc, char **argv, struct options *options)
{
    set_defaults(command, options);
    if (!take_all(argc, argv, options)) {
        return false;
    }

    if (options->help) {
        return true;
    }
    return check_deviation(options) &&
           (command->bit & PICTURE_COMMANDS ? check_picture_command(options)
                                            : check_model_command(options));
}

void options_free(struct options *options)
{
    free(options->operands.items);
    free(options->tensors.items);
    free(options->shapes.items);
    free(options->pins.items);
}

int usage_error(const struct subcommand *command)
{
    say("%s (see 'apunn %s%s--help')", failure_text(), command ? command->name : "",
        command ? " " : "");
    return EXIT_USAGE;
}
