/* A visit is a run of recognised frames, which gets one answer: the class with the highest mean probability. */
#include "engine/elementary.h"
#include "engine/runtime.h"

void bf_plan_visits(bf_runtime *runtime) {
    uint32_t most_classes = runtime->shape->classes + BF_MAX_NEW_CLASSES;
    runtime->visits = (bf_visits){.least_frames = BF_VISIT_FRAMES, .gap = BF_VISIT_GAP};
    runtime->visits.totals = bf_reserve_floats(runtime, BF_BUFFERS, most_classes);
}

void bf_restart_visits(bf_runtime *runtime) {
    bf_visits *self = &runtime->visits;
    self->next_frame = self->frames = 0;
    self->has_ended = 0;
}

void bf_time_visits(bf_runtime *runtime, uint32_t least_frames, uint32_t gap) {
    runtime->visits.least_frames = least_frames;
    runtime->visits.gap = gap;
}

void bf_end_visit(bf_runtime *runtime) {
    bf_visits *self = &runtime->visits;
    /* A class may have been taught or forgotten since the visit began. */
    uint32_t classes = runtime->lessons->classes < self->classes ? runtime->lessons->classes : self->classes;
    self->has_ended = self->frames >= self->least_frames && self->frames > 0;
    if (self->has_ended) {
        self->visit.label = bf_top_class(self->totals, classes);
        self->visit.confidence = self->totals[self->visit.label] / (float)self->frames;
    }
    self->frames = 0;
}

static void add_probabilities(float *totals, const float *logits, uint32_t classes, uint32_t top) {
    float sum = 0;
    for (uint32_t label = 0; label < classes; label++) sum += bf_exp(logits[label] - logits[top]);
    for (uint32_t label = 0; label < classes; label++) totals[label] += bf_exp(logits[label] - logits[top]) / sum;
}

void bf_follow_visit(bf_runtime *runtime, const float *logits) {
    bf_visits *self = &runtime->visits;
    uint32_t frame = self->next_frame++, classes = runtime->lessons->classes;
    self->has_ended = 0;
    if (!runtime->verdict.recognised) {
        if (self->frames > 0 && frame - self->visit.last >= self->gap) bf_end_visit(runtime);
        return;
    }
    if (self->frames++ == 0) self->visit.first = frame, self->classes = 0;
    for (; self->classes < classes; self->classes++) self->totals[self->classes] = 0;
    self->visit.last = frame;
    add_probabilities(self->totals, logits, classes, runtime->verdict.top);
}

int bf_finished_visit(const bf_runtime *runtime, bf_visit *visit) {
    const bf_visits *self = &runtime->visits;
    if (!self->has_ended || self->visit.label >= runtime->lessons->classes) return 0;
    *visit = self->visit;
    return 1;
}
