/* Paints a picture upright with its faces marked and labelled. */
#include "marks.h"

#include "json.h"
#include "utf8.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_easy_font.h>
#pragma GCC diagnostic pop

/* In the font's pixels, and in characters. */
enum { LABEL_HEIGHT = 11, LABEL_PADDING = 1, LONGEST_LABEL = 64 };

static const uint8_t green[3] = {0, 255, 0}, red[3] = {255, 0, 0}, black[3] = {0, 0, 0};

static int clamp(double value, int limit)
{
    return (int)fmin(fmax(round(value), 0), limit);
}

static void fill(const struct canvas *canvas, double x, double y, double width, double height,
                 const uint8_t colour[3])
{
    struct size size = canvas->size;

    for (int row = clamp(y, size.height); row < clamp(y + height, size.height); row++) {
        for (int column = clamp(x, size.width); column < clamp(x + width, size.width); column++) {
            memcpy(canvas->pixels + 3 * ((size_t)row * size.width + column), colour, 3);
        }
    }
}

/* The font has only ASCII. Returns the number of characters. */
static int spell(const char *text, char letters[LONGEST_LABEL])
{
    int count = 0;

    while (*text && count + 1 < LONGEST_LABEL) {
        struct character character = utf8_character(text);

        letters[count++] = (char)(character.code >= ' ' && character.code <= '~' ? *text : '?');
        text += character.length;
    }
    letters[count] = 0;
    return count;
}

/* Black on green, above the corner (x, y) if the picture has room there. */
static void write_label(const struct canvas *canvas, double x, double y, double zoom,
                        const char *text)
{
    char letters[LONGEST_LABEL];
    int count = spell(text, letters);
    double width = zoom * (stb_easy_font_width(letters) + LABEL_PADDING);

    x = round(fmax(fmin(x, canvas->size.width - width), 0));
    y = round(fmax(y - zoom * LABEL_HEIGHT, 0));
    fill(canvas, x, y, width, zoom * LABEL_HEIGHT, green);

    for (int i = 0, pen = LABEL_PADDING; i < count; i++) {
        /* The font gives a letter as rectangles of four corners, each x, y and two values more. */
        float strokes[32][4][4];
        char letter[] = {letters[i], 0};
        int stroke_count =
            stb_easy_font_print((float)pen, LABEL_PADDING, letter, NULL, strokes, sizeof strokes);

        for (int stroke = 0; stroke < stroke_count; stroke++) {
            const float *from = strokes[stroke][0], *to = strokes[stroke][2];

            fill(canvas, x + zoom * from[0], y + zoom * from[1], zoom * (to[0] - from[0]),
                 zoom * (to[1] - from[1]), black);
        }
        pen += stb_easy_font_width(letter);
    }
}

/* As in "#3 Ada 0.93". A classified face has its best class in place of a name. */
static char *label_of(const cJSON *face)
{
    const cJSON *id = cJSON_GetObjectItem(face, "id");
    const cJSON *class = cJSON_GetArrayItem(cJSON_GetObjectItem(face, "classes"), 0);
    const char *name = cJSON_GetStringValue(class ? cJSON_GetObjectItem(class, "label")
                                                  : cJSON_GetObjectItem(face, "name"));
    char number[32] = "";

    if (id) {
        snprintf(number, sizeof number, "#%.0f ", cJSON_GetNumberValue(id));
    }
    return format_text("%s%s%s%.2f", number, name ? name : "", name ? " " : "",
                       cJSON_GetNumberValue(cJSON_GetObjectItem(class ? class : face, "score")));
}

static void mark_face(const struct canvas *canvas, const cJSON *face)
{
    const cJSON *box = cJSON_GetObjectItem(face, "box");
    double x = json_number_at(box, 0), y = json_number_at(box, 1);
    double width = json_number_at(box, 2), height = json_number_at(box, 3);
    double line = fmax(2, round(fmax(canvas->size.width, canvas->size.height) / 600));
    double dot = fmax(2, round(width / 24));
    const cJSON *landmarks = cJSON_GetObjectItem(face, "landmarks");

    fill(canvas, x - line / 2, y - line / 2, width + line, line, green);
    fill(canvas, x - line / 2, y + height - line / 2, width + line, line, green);
    fill(canvas, x - line / 2, y, line, height, green);
    fill(canvas, x + width - line / 2, y, line, height, green);

    for (const cJSON *point = landmarks->child; point; point = point->next) {
        fill(canvas, json_number_at(point, 0) - dot / 2, json_number_at(point, 1) - dot / 2, dot,
             dot, red);
    }

    char *label = label_of(face);
    write_label(canvas, x - line / 2, y - line / 2, fmin(line, fmax(1, floor(width / 40))), label);
    free(label);
}

bool canvas_paint(struct canvas *canvas, const struct image *image, const cJSON *faces)
{
    apunn_feed feed;

    apunn_feed_defaults(&feed, sizeof feed);
    canvas->size = image_upright_size(image);
    feed.width = canvas->size.width;
    feed.height = canvas->size.height;

    free(canvas->pixels);
    canvas->pixels = malloc(3 * (size_t)feed.width * (size_t)feed.height);
    if (!canvas->pixels) {
        return fail("out of memory");
    }
    if (!check(apunn_frame_render(&image->frame, &feed, canvas->pixels, 3 * feed.width, NULL))) {
        return false;
    }

    for (const cJSON *face = faces->child; face; face = face->next) {
        mark_face(canvas, face);
    }
    return true;
}
