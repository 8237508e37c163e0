/* Turns a picture and its masks upright, and puts them together. */
#include "canvas.h"

#include "marks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NUMBERED = 255 };

static size_t area_of(struct size size)
{
    return (size_t)size.width * (size_t)size.height;
}

static bool clear(struct canvas *canvas, const struct image *image, int channels)
{
    free(canvas->pixels);
    canvas->size = image_upright_size(image);
    canvas->channels = channels;
    canvas->pixels = calloc(area_of(canvas->size), (size_t)channels);
    return canvas->pixels || fail("out of memory");
}

static bool render(struct canvas *canvas, const struct image *image)
{
    apunn_feed feed;

    apunn_feed_defaults(&feed, sizeof feed);
    feed.width = canvas->size.width;
    feed.height = canvas->size.height;
    return check(apunn_frame_render(&image->frame, &feed, canvas->pixels, 0, NULL));
}

/* Copies the bytes of a stored mask that are not 0, or puts `number` in their place. A picture that
 * is written has not been reduced, so each pixel is one of the canvas's. */
static void put_upright(struct canvas *canvas, const struct image *image, const apunn_mask *mask,
                        uint8_t number)
{
    apunn_transform upright = image_upright(image);
    apunn_point first = apunn_transform_point(
        &upright, (apunn_point){(float)mask->x + 0.5F, (float)mask->y + 0.5F});
    ptrdiff_t width = canvas->size.width;
    ptrdiff_t start = (ptrdiff_t)first.y * width + (ptrdiff_t)first.x;
    ptrdiff_t across = lround(upright.m[0]) + lround(upright.m[3]) * width;
    ptrdiff_t down = lround(upright.m[1]) + lround(upright.m[4]) * width;
    const uint8_t *byte = mask->pixels;

    for (int y = 0; y < mask->height; y++) {
        for (int x = 0; x < mask->width; x++, byte++) {
            if (*byte) {
                canvas->pixels[start + y * down + x * across] = number ? number : *byte;
            }
        }
    }
}

/* The best object is put last, over the others. */
static bool put_objects(struct canvas *canvas, const struct subject *picture, bool by_class)
{
    apunn_object_detector *detector = picture->engine->objects;
    int count = cJSON_GetArraySize(cJSON_GetObjectItem(picture->line, "objects"));

    for (int i = count; i-- > 0;) {
        int index = apunn_object_detector_object(detector, (size_t)i)->index;
        int number = by_class            ? index % MOST_NUMBERED + 1
                     : i < MOST_NUMBERED ? i + 1
                                         : MOST_NUMBERED;
        const apunn_mask *mask;

        if (!check(apunn_object_detector_mask(detector, (size_t)i, &mask))) {
            return false;
        }
        put_upright(canvas, picture->image, mask, (uint8_t)number);
    }
    return true;
}

static bool paint_upright_mask(struct canvas *canvas, const struct subject *picture, bool by_class)
{
    if (!clear(canvas, picture->image, 1)) {
        return false;
    }
    if (picture->engine->objects) {
        return put_objects(canvas, picture, by_class);
    }

    put_upright(canvas, picture->image, apunn_segmenter_mask(picture->engine->segmenter), 0);
    return true;
}

bool canvas_mask(struct canvas *canvas, const struct subject *picture)
{
    return paint_upright_mask(canvas, picture, false);
}

static bool is_probability(const struct engine *engine)
{
    return engine->segmenter && apunn_segmenter_mask(engine->segmenter)->is_probability;
}

static bool tint(const apunn_frame *frame, const struct subject *picture)
{
    struct canvas upright = {0};
    bool ok = paint_upright_mask(&upright, picture, true);
    apunn_mask mask = {
        0, 0, frame->width, frame->height, upright.pixels, is_probability(picture->engine)};

    if (ok) {
        marks_tint_classes(frame, &mask, picture->engine->objects ? 1 : 0);
    }
    free(upright.pixels);
    return ok;
}

bool canvas_mark(struct canvas *canvas, const struct subject *picture)
{
    const struct engine *engine = picture->engine;
    bool has_masks =
        engine->segmenter ||
        (engine->objects && apunn_object_detector_description(engine->objects)->has_masks);
    apunn_frame frame;

    if (!clear(canvas, picture->image, 3) || !render(canvas, picture->image)) {
        return false;
    }

    apunn_frame_init(&frame, sizeof frame, APUNN_FORMAT_RGB, canvas->size.width,
                     canvas->size.height, canvas->pixels, 0);
    if (has_masks && !tint(&frame, picture)) {
        return false;
    }

    marks_draw(&frame, picture->line);
    return true;
}

bool canvas_cut_out(struct canvas *canvas, const struct subject *picture)
{
    struct canvas mask = {0};
    bool is_soft = is_probability(picture->engine);
    bool ok = canvas_mask(&mask, picture) && clear(canvas, picture->image, 4) &&
              render(canvas, picture->image);

    /* From the last pixel back, three bytes spread to four in place. */
    for (size_t i = ok ? area_of(canvas->size) : 0; i-- > 0;) {
        memmove(canvas->pixels + 4 * i, canvas->pixels + 3 * i, 3);
        canvas->pixels[4 * i + 3] = is_soft ? mask.pixels[i] : mask.pixels[i] ? 255 : 0;
    }

    free(mask.pixels);
    return ok;
}
