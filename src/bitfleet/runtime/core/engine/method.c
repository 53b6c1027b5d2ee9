/* The engine's side of a method: its plainest step, and the life of its state. */
#include "engine/method.h"

#include "engine/recognition.h"

#include <string.h>

void bf_judge_frame(bf_runtime *runtime, const float *logits) {
    bf_recognise(runtime, logits);
    if (runtime->backdrop.scene == BF_EMPTY_SCENE) runtime->verdict.presence = runtime->verdict.weight = 0;
}

void bf_observe_and_update(bf_runtime *runtime, const uint8_t *image, float *logits) {
    bf_forward(runtime, image, runtime->observed_norms, NULL, logits);
    if (runtime->body_status != BF_OK) return;
    bf_judge_frame(runtime, logits);
    if (runtime->method->update) runtime->method->update(runtime, logits);
}

void bf_restart_state(bf_runtime *runtime) {
    runtime->verdict = (bf_verdict){0};
    for (int i = 0; i < runtime->state_part_count; i++)
        memset(runtime->arena + runtime->state_parts[i].offset, 0, runtime->state_parts[i].bytes);
    if (runtime->method->reset) runtime->method->reset(runtime);
}

void bf_follow_state(bf_runtime *runtime) {
    if (runtime->method->restore) runtime->method->restore(runtime);
    bf_fold_norms(runtime, 0, runtime->geometry.norm_count);
}

const bf_saved_part *bf_find_saved(const bf_saved *saved, const char *name) {
    for (int i = 0; i < saved->count; i++)
        if (strcmp(saved->parts[i].name, name) == 0) return &saved->parts[i];
    return NULL;
}

int bf_take_saved(const bf_saved *saved, const char *name, int version, void *to, size_t bytes) {
    const bf_saved_part *part = bf_find_saved(saved, name);
    if (!part || part->version != version || part->bytes != bytes) return 0;
    memcpy(to, part->data, bytes);
    return 1;
}
