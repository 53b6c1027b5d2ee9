/* Labelled frames that measure a device's accuracy, and teach it nothing. */
#include "engine/health.h"
#include "lessons/lessons.h"

#include <string.h>

enum { RECENT_CHECKS = 256 };

static uint32_t find_class(const bf_runtime *runtime, const char *label) {
    for (uint32_t index = runtime->shape->classes; index < bf_class_count(runtime); index++)
        if (strcmp(bf_label(runtime, index), label) == 0) return index;
    return bf_find_known_class(runtime, label);
}

bf_status bf_spot_check(bf_runtime *runtime, const uint8_t *image, const char *label, float *logits) {
    uint32_t truth = runtime && label ? find_class(runtime, label) : BF_NOTHING;
    if (truth == BF_NOTHING) return BF_BAD_ARGUMENT;
    bf_status status = bf_predict(runtime, image, logits, NULL);
    if (status != BF_OK) return status;
    bf_health *health = runtime->health;
    if (!bf_checks_hold(runtime)) health->checks = health->checks_right = 0;
    if (health->checks >= RECENT_CHECKS) health->checks /= 2, health->checks_right /= 2;
    health->checks++;
    health->checks_right += bf_top_class(logits, bf_class_count(runtime)) == truth;
    health->distinct_since_check = 0;
    health->lessons_at_check = bf_lesson_count(runtime);
    return BF_OK;
}
