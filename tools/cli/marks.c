/* Draws boxes, landmarks, skeletons, labels and a mask's legend. */
#include "marks.h"

#include "utf8.h"

#include <math.h>
#include <stdio.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_easy_font.h>
#pragma GCC diagnostic pop

/* In the font's pixels, and in characters. */
enum { LABEL_HEIGHT = 11, LABEL_PADDING = 1, LONGEST_LABEL = 64, LONGEST_NAME = 40 };

enum { COCO_KEYPOINTS = 17 };

/* A keypoint that scores less is hidden or outside the picture. */
static const double seen_score = 0.3;

static const struct rgb green = {0, 255, 0}, red = {255, 0, 0}, black = {0, 0, 0};

/* All are light enough for black letters. */
static struct rgb colour_of(int index)
{
    static const struct rgb colours[] = {
        {0, 255, 0},    {255, 90, 200},  {0, 210, 255},   {255, 220, 0},
        {255, 130, 40}, {170, 140, 255}, {0, 230, 170},   {255, 110, 110},
        {200, 255, 90}, {110, 160, 255}, {255, 190, 220},
    };
    return colours[(unsigned)index % (sizeof colours / sizeof *colours)];
}

void marks_tint_object(const apunn_frame *frame, const apunn_mask *mask, int index)
{
    struct rgb colours[256] = {{0}};

    colours[255] = colour_of(index);
    paint_mask(frame, mask, colours);
}

void marks_tint_classes(const apunn_frame *frame, const apunn_mask *mask, int first)
{
    struct rgb colours[256];

    for (int i = 0; i < 256; i++) {
        colours[i] = colour_of(mask->is_probability ? 1 : i - first);
    }
    paint_mask(frame, mask, colours);
}

/* The font has only ASCII. */
static void spell(const char *text, char letters[LONGEST_NAME])
{
    int count = 0;

    while (text && *text && count + 1 < LONGEST_NAME) {
        struct character character = utf8_character(text);

        letters[count++] = (char)(character.code >= ' ' && character.code <= '~' ? *text : '?');
        text += character.length;
    }
    letters[count] = 0;
}

/* Black on a colour, above the corner (x, y) if the picture has room there. */
static void write_label(const apunn_frame *frame, double x, double y, double zoom, char *letters,
                        struct rgb colour)
{
    double width = zoom * (stb_easy_font_width(letters) + LABEL_PADDING);

    x = round(fmax(fmin(x, frame->width - width), 0));
    y = round(fmax(y - zoom * LABEL_HEIGHT, 0));
    paint_box(frame, x, y, width, zoom * LABEL_HEIGHT, colour);

    for (int i = 0, pen = LABEL_PADDING; letters[i]; i++) {
        /* The font gives a letter as rectangles of four corners, each x, y and two values more. */
        float strokes[32][4][4];
        char letter[] = {letters[i], 0};
        int stroke_count =
            stb_easy_font_print((float)pen, LABEL_PADDING, letter, NULL, strokes, sizeof strokes);

        for (int stroke = 0; stroke < stroke_count; stroke++) {
            const float *from = strokes[stroke][0], *to = strokes[stroke][2];

            paint_box(frame, x + zoom * from[0], y + zoom * from[1], zoom * (to[0] - from[0]),
                      zoom * (to[1] - from[1]), black);
        }
        pen += stb_easy_font_width(letter);
    }
}

static double line_width(const apunn_frame *frame)
{
    return fmax(2, round(fmax(frame->width, frame->height) / 600));
}

static struct rgb colour_in(const cJSON *found)
{
    return cJSON_HasObjectItem(found, "index") ? colour_of((int)json_number_in(found, "index"))
                                               : green;
}

/* As in "#3 Ada 0.93" or "dog 0.88". A classified face has its best class in place of a name. */
static void label_box(const apunn_frame *frame, const cJSON *found)
{
    const cJSON *box = cJSON_GetObjectItem(found, "box");
    const cJSON *best = cJSON_GetArrayItem(cJSON_GetObjectItem(found, "classes"), 0);
    const cJSON *named = best ? best : found;
    char number[24] = "", name[LONGEST_NAME], label[LONGEST_LABEL + sizeof number];
    double line = line_width(frame);

    spell(json_text_in(named, cJSON_HasObjectItem(named, "label") ? "label" : "name"), name);
    if (cJSON_HasObjectItem(found, "id")) {
        snprintf(number, sizeof number, "#%.0f ", json_number_in(found, "id"));
    }
    snprintf(label, sizeof label, "%s%s%s%.2f", number, name, name[0] ? " " : "",
             json_number_in(named, "score"));
    write_label(frame, json_number_at(box, 0) - line / 2, json_number_at(box, 1) - line / 2,
                fmin(line, fmax(1, floor(json_number_at(box, 2) / 40))), label, colour_in(found));
}

static apunn_point point_in(const cJSON *point)
{
    return (apunn_point){(float)json_number_at(point, 0), (float)json_number_at(point, 1)};
}

/* A landmark has no score. */
static bool is_seen(const cJSON *point)
{
    return !(json_number_at(point, 2) < seen_score);
}

static void mark_points(const apunn_frame *frame, const cJSON *points, double dot)
{
    for (const cJSON *point = cJSON_GetArrayItem(points, 0); point; point = point->next) {
        if (is_seen(point)) {
            apunn_point place = point_in(point);
            paint_box(frame, place.x - dot / 2, place.y - dot / 2, dot, dot, red);
        }
    }
}

/* COCO's keypoints are the nose, and then left and right of the eyes, ears, shoulders, elbows,
 * wrists, hips, knees and ankles. */
static void mark_skeleton(const apunn_frame *frame, const cJSON *points, struct rgb colour)
{
    static const int limbs[][2] = {{0, 1},   {0, 2},   {1, 3},   {2, 4},  {5, 6},  {5, 7},
                                   {7, 9},   {6, 8},   {8, 10},  {5, 11}, {6, 12}, {11, 12},
                                   {11, 13}, {13, 15}, {12, 14}, {14, 16}};

    for (size_t i = 0; i < sizeof limbs / sizeof *limbs; i++) {
        const cJSON *from = cJSON_GetArrayItem(points, limbs[i][0]);
        const cJSON *to = cJSON_GetArrayItem(points, limbs[i][1]);

        if (is_seen(from) && is_seen(to)) {
            paint_line(frame, point_in(from), point_in(to), line_width(frame), colour);
        }
    }
}

static void mark_box(const apunn_frame *frame, const cJSON *found)
{
    const cJSON *box = cJSON_GetObjectItem(found, "box");
    const cJSON *keypoints = cJSON_GetObjectItem(found, "keypoints");
    double x = json_number_at(box, 0), y = json_number_at(box, 1);
    double width = json_number_at(box, 2), height = json_number_at(box, 3);
    double line = line_width(frame);
    struct rgb colour = colour_in(found);

    paint_box(frame, x - line / 2, y - line / 2, width + line, line, colour);
    paint_box(frame, x - line / 2, y + height - line / 2, width + line, line, colour);
    paint_box(frame, x - line / 2, y, line, height, colour);
    paint_box(frame, x + width - line / 2, y, line, height, colour);

    if (cJSON_GetArraySize(keypoints) == COCO_KEYPOINTS) {
        mark_skeleton(frame, keypoints, colour);
    }
    mark_points(frame, keypoints, 3 * line);
    mark_points(frame, cJSON_GetObjectItem(found, "landmarks"), fmax(2, round(width / 24)));
}

/* Labels go over all boxes, and the best one's over the others. */
static void mark_boxes(const apunn_frame *frame, const cJSON *list)
{
    const cJSON *first = cJSON_GetArrayItem(list, 0);

    for (const cJSON *found = first; found; found = found->next) {
        mark_box(frame, found);
    }
    for (const cJSON *found = first; found && (found = found->prev) != first;) {
        label_box(frame, found);
    }
    if (first) {
        label_box(frame, first);
    }
}

/* Class 0 is the background, which is not tinted. */
static void write_legend(const apunn_frame *frame, const cJSON *classes)
{
    double zoom = frame->width < 400 ? 1 : line_width(frame);
    double y = 0;

    for (const cJSON *found = cJSON_GetArrayItem(classes, 0); found; found = found->next) {
        char name[LONGEST_NAME], label[LONGEST_LABEL];

        if (json_number_in(found, "index") > 0) {
            spell(json_text_in(found, "label"), name);
            snprintf(label, sizeof label, "%s %.1f%%", name, 100 * json_number_in(found, "share"));
            y += zoom * LABEL_HEIGHT;
            write_label(frame, 0, y, zoom, label, colour_in(found));
        }
    }
}

void marks_draw(const apunn_frame *frame, const cJSON *line)
{
    mark_boxes(frame, cJSON_GetObjectItem(line, "faces"));
    mark_boxes(frame, cJSON_GetObjectItem(line, "objects"));
    write_legend(frame, cJSON_GetObjectItem(line, "classes"));
}
