/* The regression, one lesson at a time. With K the lessons' similarities plus the ridge, it keeps K = L D L',
 * the diagonal of K's inverse, and the solutions of K a = target for each class and for a target of ones. */
#include "lessons/lessons.h"

#include "engine/taps.h"
#include "engine/widths.h"

#define LEAST_RIDGE 1e-12f

BF_ALWAYS_INLINE float dot_bytes(const int8_t *bytes, const float *vector, int count) {
    float lanes[BF_LANES] = {0};
    BF_EACH_LANE(lane, at, count) lanes[lane] += (float)bytes[at] * vector[at];
    return bf_lane_total(lanes);
}

BF_ALWAYS_INLINE float dot(const float *first, const float *second, int count) {
    float lanes[BF_LANES] = {0};
    BF_EACH_LANE(lane, at, count) lanes[lane] += first[at] * second[at];
    return bf_lane_total(lanes);
}

BF_ALWAYS_INLINE void subtract(float *restrict from, float times, const float *restrict vector, int count) {
    for (ptrdiff_t at = 0; at < count; at++) from[at] -= times * vector[at];
}

static float centre_at(const bf_lessons *self, int c) { return self->centre ? self->centre[c] : 0; }
static float *factor_row(const bf_lessons *self, int row) { return self->factor + row * (row + 1) / 2; }
static float *solution(const bf_runtime *runtime, uint32_t index) {
    return runtime->lessons->solutions + (size_t)index * (size_t)runtime->memory.lessons;
}

/* Of `offset` to each lesson and to itself. The axes along which source images vary most count least. */
BF_ALWAYS_INLINE void measure_similarities(bf_runtime *runtime) {
    bf_lessons *self = runtime->lessons;
    int width = runtime->geometry.features;
    float *restrict weighed = memcpy(self->weighed, self->offset, (size_t)width * sizeof(float));
    for (size_t axis = 0; axis < self->axis_count; axis++) {
        const int8_t *restrict values = self->axes + axis * (size_t)width;
        float along = self->shrinkage[axis] * dot_bytes(values, self->offset, width);
        for (ptrdiff_t c = 0; c < width; c++) weighed[c] -= along * (float)values[c];
    }
    self->own_similarity = dot(self->offset, weighed, width);
    for (uint32_t number = 0; number < self->count; number++) {
        const bf_lesson *lesson = bf_lesson_at(runtime, number);
        self->similarities[number] = lesson->scale * dot_bytes(lesson->values, weighed, width);
    }
}

BF_DEFINE_FOR_EACH_WIDTH(find_similarities, measure_similarities, (bf_runtime * runtime), (runtime))

void bf_compare_with_lessons(bf_runtime *runtime) {
    bf_lessons *self = runtime->lessons;
    for (int c = 0; c < runtime->geometry.features; c++) self->offset[c] = runtime->features[c] - centre_at(self, c);
    find_similarities(runtime);
}

int bf_keep_features(bf_runtime *runtime, bf_lesson *lesson) {
    bf_lessons *self = runtime->lessons;
    float largest = 0;
    for (int c = 0; c < runtime->geometry.features; c++) {
        self->offset[c] = runtime->features[c] - centre_at(self, c);
        if (!(fabsf(self->offset[c]) <= BF_LARGEST_FEATURE)) return 0;
        if (fabsf(self->offset[c]) > largest) largest = fabsf(self->offset[c]);
    }
    lesson->scale = largest / INT8_MAX + FLT_MIN;
    for (int c = 0; c < runtime->geometry.features; c++)
        lesson->values[c] = (int8_t)rintf(self->offset[c] / lesson->scale);
    return 1;
}

static float mean_of(const float *values, uint32_t count) {
    float total = 0;
    for (uint32_t index = 0; index < count; index++) total += values[index];
    return total / (float)count;
}

/* What the lesson, whose features lie in `offset`, asks to be added to each class's logit. */
BF_ALWAYS_INLINE void find_targets(bf_runtime *runtime, const bf_lesson *lesson) {
    bf_lessons *self = runtime->lessons;
    uint32_t known = runtime->shape->classes;
    int width = runtime->geometry.features, is_new = lesson->index >= known && lesson->index != BF_NOTHING;
    float *targets = self->targets, cancels = is_new ? BF_LESSON_NEW_CANCELS : 1;
    for (int c = 0; c < width; c++) self->weighed[c] = self->offset[c] + centre_at(self, c);
    const float *weights = runtime->model.head_weights;
    float top = -FLT_MAX;
    for (uint32_t index = 0; index < known; index++, weights += width) {
        targets[index] = dot(weights, self->weighed, width) + runtime->model.head_bias[index];
        if (targets[index] > top) top = targets[index];
    }
    float mean = mean_of(targets, known);
    if (is_new) self->rival_leads[lesson->index - known] += top - mean;
    for (uint32_t index = 0; index < self->classes; index++)
        targets[index] = index < known ? cancels * (mean - targets[index]) : 0;
    if (lesson->index != BF_NOTHING) targets[lesson->index] += is_new ? 1 : BF_LESSON_KNOWN_LEAD * self->lead;
}

/* Adds a row to L and D, and corrects every solution for it. */
BF_ALWAYS_INLINE void solve_next(bf_runtime *runtime) {
    bf_lessons *self = runtime->lessons;
    int count = (int)self->count;
    float *row = factor_row(self, count), *solved = self->solved, own = self->own_similarity;
    float least = self->least_similarity, most = least > 0 ? BF_LESSON_MOST_SIMILARITY * least : FLT_MAX;
    float ridge = BF_LESSON_NOISE * (bf_clamp(own, least, most) + LEAST_RIDGE);
    find_targets(runtime, bf_lesson_at(runtime, self->count));
    for (int i = 0; i < count; i++) {
        solved[i] = self->similarities[i] - dot(factor_row(self, i), solved, i);
        row[i] = solved[i] / factor_row(self, i)[i];
    }
    float pivot = row[count] = ridge + bf_clamp(own - dot(row, solved, count), 0, FLT_MAX);
    memcpy(solved, row, (size_t)count * sizeof(float));
    for (int i = count - 1; i > 0; i--) subtract(solved, solved[i], factor_row(self, i), i);

    for (uint32_t index = 0; index <= self->classes; index++) {
        float *own_solution = index < self->classes ? solution(runtime, index) : self->common;
        float target = index < self->classes ? self->targets[index] : 1;
        own_solution[count] = (target - dot(self->similarities, own_solution, count)) / pivot;
        subtract(own_solution, own_solution[count], solved, count);
    }
    for (int i = 0; i < count; i++) self->inverse_diagonal[i] += solved[i] * solved[i] / pivot;
    self->inverse_diagonal[count] = 1 / pivot;
    self->own_similarities[count] = bf_clamp(own, least + LEAST_RIDGE, FLT_MAX);
}

BF_DEFINE_FOR_EACH_WIDTH(add_row, solve_next, (bf_runtime * runtime), (runtime))

/* A new class's solution is for a logit of 1. Its lessons, each left out in turn, show how much of that a
 * further frame gets, and so how much to ask. It asks more where the head is unusually sure of another class. */
static void scale_new_classes(bf_runtime *runtime) {
    bf_lessons *self = runtime->lessons;
    uint32_t known = runtime->shape->classes;
    memset(self->new_leads, 0, BF_MAX_NEW_CLASSES * sizeof(float));
    for (uint32_t number = 0; number < self->count; number++) {
        uint32_t index = bf_lesson_at(runtime, number)->index;
        if (index >= known && index != BF_NOTHING)
            self->new_leads[index - known] += 1 - solution(runtime, index)[number] / self->inverse_diagonal[number];
    }
    for (uint32_t index = known; index < self->classes; index++) {
        float share = self->new_leads[index - known] / (float)self->class_lessons[index];
        float lead = bf_clamp(self->rival_leads[index - known] / (float)self->class_lessons[index], self->lead, FLT_MAX);
        self->new_leads[index - known] =
            BF_LESSON_NEW_LEAD * lead / bf_clamp(share, BF_LESSON_LEAST_SHARE, BF_LESSON_MOST_SHARE);
    }
}

void bf_extend_adapter(bf_runtime *runtime) {
    bf_lessons *self = runtime->lessons;
    const bf_lesson *lesson = bf_lesson_at(runtime, self->count);
    if (lesson->index == self->classes) {
        memset(solution(runtime, self->classes), 0, self->count * sizeof(float));
        self->rival_leads[self->classes - runtime->shape->classes] = 0;
        self->first_lessons[self->classes++ - runtime->shape->classes] = self->count;
    }
    if (lesson->index != BF_NOTHING) self->class_lessons[lesson->index]++;
    for (int c = 0; c < runtime->geometry.features; c++) self->offset[c] = lesson->scale * (float)lesson->values[c];
    find_similarities(runtime);
    add_row(runtime);
    self->count++;
    scale_new_classes(runtime);
}

/* 1 if every known class has as many lessons, and 1 / classes if only one has any. */
static float coverage(const bf_runtime *runtime) {
    float total = 0, squares = 0;
    for (uint32_t index = 0; index < runtime->shape->classes; index++) {
        float count = (float)runtime->lessons->class_lessons[index];
        total += count, squares += count * count;
    }
    return total > 0 ? total * total / (squares * (float)runtime->shape->classes) : 0;
}

/* The frame's similarities, changed so that the solutions for K serve for K plus the site's similarity, which
 * is another with each lesson. That is Sherman and Morrison's formula. */
BF_ALWAYS_INLINE const float *with_site_similarity(const bf_runtime *runtime) {
    const bf_lessons *self = runtime->lessons;
    int count = (int)self->count;
    float covered = coverage(runtime), total = 0;
    float site = BF_LESSON_SITE_SIMILARITY * self->least_similarity * covered * covered;
    for (int i = 0; i < count; i++) total += self->common[i];
    float added = site * (1 - dot(self->similarities, self->common, count)) / (1 + site * total);
    for (int i = 0; i < count; i++) self->solved[i] = self->similarities[i] + added;
    return self->solved;
}

BF_ALWAYS_INLINE void add_to_logits(const bf_runtime *runtime, float *logits) {
    const bf_lessons *self = runtime->lessons;
    uint32_t known = runtime->shape->classes;
    int count = (int)self->count;
    const float *similarities = with_site_similarity(runtime);
    float mean = mean_of(logits, known), common = dot(similarities, self->common, count) / (float)(count + 1);
    for (uint32_t index = 0; index < self->classes; index++) {
        float own = dot(similarities, solution(runtime, index), count);
        float shared = common * (float)self->class_lessons[index];
        if (index < known)
            logits[index] += own - BF_LESSON_KNOWN_LEAD * self->lead * BF_LESSON_KNOWN_COMMON * shared;
        else
            logits[index] = mean + self->new_leads[index - known] * (own - BF_LESSON_NEW_COMMON * shared);
    }
}

BF_DEFINE_FOR_EACH_WIDTH(change_logits, add_to_logits, (const bf_runtime *runtime, float *logits), (runtime, logits))

void bf_apply_lessons(const bf_runtime *runtime, float *logits) { change_logits(runtime, logits); }

const bf_lesson *bf_nearest_lesson(const bf_runtime *runtime, float *cosine) {
    const bf_lessons *self = runtime->lessons;
    uint32_t nearest = 0;
    float most = 0;
    for (uint32_t number = 0; number < self->count; number++) {
        float along = self->similarities[number] / sqrtf(self->own_similarities[number]);
        if (along > most) most = along, nearest = number;
    }
    *cosine = most / sqrtf(bf_clamp(self->own_similarity, self->least_similarity + LEAST_RIDGE, FLT_MAX));
    return bf_lesson_at(runtime, nearest);
}
