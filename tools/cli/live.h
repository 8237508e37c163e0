/* --live: a thread takes each frame as it comes, and keeps only the newest. */
#ifndef CLI_LIVE_H
#define CLI_LIVE_H

#include "video.h"

struct live;

/* The video is the thread's until live_stop. NULL is a failure. */
struct live *live_start(struct video *video);
void live_stop(struct live *live);

/* As video_read. The image lasts until the next call. `dropped` counts the frames just before it,
 * which nobody will see. */
enum video_result live_read(struct live *live, struct image **image, int64_t *dropped);

#endif
