/* The apunn command: picks a subcommand and runs it. */
#include "console.h"
#include "image.h"
#include "json_output.h"
#include "options.h"

#include <stdlib.h>
#include <string.h>

#define ABOUT_INPUTS                                                                               \
    " An INPUT is a photo (" PHOTO_FORMATS "), a folder of photos, a video (Motion JPEG, Y4M, or " \
    "raw frames with --size and --format), or - for a photo or a video on standard input."

static const struct subcommand commands[] = {
    {"detect", DETECT, command_detect, "INPUT...", "find faces in photos, folders or video",
     "Finds faces of every size, and prints them best first, in pixels of the upright picture. "
     "MODEL is a downloaded model's name, an ONNX file of YuNet, SCRFD or UltraFace, or a folder "
     "with "
     "MTCNN's pnet.onnx, rnet.onnx and onet.onnx." ABOUT_INPUTS},
    {"track", TRACK, command_track, "INPUT", "follow and name the people in a video",
     "Prints the faces in each frame, each with an id that lasts while the person stays, and who "
     "has arrived or left. It looks only where it must, and so costs far less than detect. Photos "
     "are taken as the frames of one video." ABOUT_INPUTS},
    {"objects", OBJECTS, command_objects, "-m MODEL INPUT...",
     "find and name objects, poses and their masks",
     "Prints labelled boxes best first, in pixels of the upright picture, with keypoints and masks "
     "where the model gives them. MODEL is one of Ultralytics' YOLO or RT-DETR, YOLOX, an SSD with "
     "its post-processing, a detector that gives labels, boxes and scores, or "
     "MoveNet." ABOUT_INPUTS},
    {"segment", SEGMENT, command_segment, "-m MODEL INPUT...",
     "make a mask, a cut-out or an overlay",
     "Gives each pixel a class, and prints each class's share of the picture. Class 0 is the "
     "background. MODEL gives one probability, a score for each class, a map of classes, or "
     "objects with masks." ABOUT_INPUTS},
    {"classify", CLASSIFY, command_classify, "-m MODEL INPUT...", "say what each picture shows",
     "Prints each picture's likeliest classes, or with --faces each face's. The labels, crop, mean "
     "and scale are those that the model carries, or else ImageNet's crop, mean and "
     "scale." ABOUT_INPUTS},
    {"embed", EMBED, command_embed, "-m MODEL INPUT...",
     "turn each face or picture into a unit vector",
     "Finds faces, aligns each by its landmarks, and prints its embedding; or with --whole that of "
     "the picture. The dot product of two "
     "embeddings is their cosine similarity." ABOUT_INPUTS},
    {"info", INFO, command_info, "MODEL", "show what a model is, and how it would be fed",
     "Shows a model's task, labels and preprocessing, where each of those comes from, and its "
     "inputs, outputs, metadata and operators. It runs nothing."},
    {"run", RUN, command_run, "MODEL --input [NAME=]FILE... --output-dir DIR",
     "run any model on .npy tensors or a photo",
     "Runs a model once, writes its outputs in the graph's order, and lists them. A tensor has the "
     "model's own layout, and a photo is fed as 'apunn info' shows."},
    {"bench", BENCH, command_bench, "MODEL", "time a model",
     "Times a model from input tensors to output tensors on random data, once the GPU has warmed "
     "up and placement has settled. Each --shape gives one line."},
    {"explain", EXPLAIN, command_explain, "MODEL", "show where each layer runs, and why",
     "Shows the plan: each layer's shape, kernel and backend, its predicted time on each "
     "processor, its measured time, and the reason for its place."},
    {"probe", PROBE, command_probe, "", "measure this machine's CPU and GPUs",
     "Measures the CPU and every OpenCL device, stores the figures for later runs, and says what "
     "each device is good for."},
};

static const struct subcommand *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(commands[i].name, name) == 0) {
            return &commands[i];
        }
    }

    failure_set(name[0] == '-' ? "a command must come before '%s'" : "unknown command '%s'", name);
    return NULL;
}

static int run_command(const struct subcommand *command, int argc, char **argv)
{
    struct options options;
    int status = EXIT_SUCCESS;

    if (!options_parse(command, argc, argv, &options)) {
        status = usage_error(command);
    } else if (options.help) {
        print_help(command);
    } else {
        status = command->run(&options);
    }

    options_free(&options);
    return status;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        failure_set("give a command: detect, track, objects, segment, classify, embed, info, run, "
                    "bench, explain or probe");
        return usage_error(NULL);
    }

    if (strcmp(argv[1], "--version") == 0) {
        printf("apunn %s\n", apunn_version());
        return EXIT_SUCCESS;
    }

    if (strcmp(argv[1], "--complete") == 0) {
        print_completions(commands, COUNT(commands), argv + 2, argc - 2);
        return EXIT_SUCCESS;
    }

    bool help = !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");
    if (help && argc == 2) {
        print_overview(commands, COUNT(commands));
        return EXIT_SUCCESS;
    }

    const struct subcommand *command = find_command(argv[help ? 2 : 1]);
    if (!command) {
        return usage_error(NULL);
    }

    if (help) {
        print_help(command);
        return EXIT_SUCCESS;
    }
    return run_command(command, argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    console_open();
    json_open();
    return console_close(dispatch(argc, argv));
}
