/* What a report says of the camera and the answers of late, whatever the method. See docs/reports.md. */
#ifndef BITFLEET_HEALTH_H
#define BITFLEET_HEALTH_H

#include "engine/runtime.h"

enum { BF_CAMERA_BUFFERS = 4 }; /* a camera that has hung may go on handing them out in turn */

struct bf_health {
    uint32_t dark_frames, frozen_frames; /* in a row, up to the last one */
    uint32_t distinct, recognised, sure; /* halved now and then, so that they cover the recent frames */
    uint32_t checks, checks_right, distinct_since_check, lessons_at_check;
    uint32_t frame_hashes[BF_CAMERA_BUFFERS];
    uint32_t answers[]; /* for each of the model's own classes, among `recognised` */
};

void bf_plan_health(bf_runtime *runtime);
/* After a step on `image`, once the frame has been counted. */
void bf_follow_health(bf_runtime *runtime, const uint8_t *image);
/* Whether the spot checks so far still describe the device. */
int bf_checks_hold(const bf_runtime *runtime);

#endif
