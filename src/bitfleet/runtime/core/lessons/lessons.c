/* The list of lessons: its memory, and teaching, taking back and forgetting. */
#include "lessons/lessons.h"

#include "engine/recognition.h"
#include "lessons/pictures.h"
#include "model/files.h"

/* A model's section on lessons starts with this. Then come the source's mean features, each axis's shrinkage,
 * and the axes, which version 0 lacks. Pictures of the backdrop end it. A model may have no such section. */
typedef struct section_header {
    uint32_t version, axis_count;
    float lead, least_similarity;
    uint32_t backdrop_bytes;
} section_header;

enum { SECTION_VERSION = 1, MOST_AXES = 256 };

static float *reserve(bf_runtime *runtime, uint64_t count) { return bf_reserve_floats(runtime, BF_LESSONS, count); }

void bf_plan_lessons(bf_runtime *runtime) {
    bf_lessons unplaced, *self = runtime->lessons ? runtime->lessons : &unplaced;
    uint64_t capacity = (uint64_t)runtime->memory.lessons, width = (uint64_t)runtime->geometry.features;
    uint64_t classes = runtime->shape->classes + BF_MAX_NEW_CLASSES;
    bf_plan_backdrop(runtime);
    if (capacity == 0) return;
    self->list = bf_reserve(runtime, BF_LESSONS, capacity * bf_lesson_bytes(runtime));
    self->factor = reserve(runtime, capacity * (capacity + 1) / 2);
    self->solutions = reserve(runtime, classes * capacity);
    self->common = reserve(runtime, capacity);
    self->inverse_diagonal = reserve(runtime, capacity);
    self->own_similarities = reserve(runtime, capacity);
    self->similarities = reserve(runtime, capacity);
    self->solved = reserve(runtime, capacity);
    self->offset = reserve(runtime, width);
    self->weighed = reserve(runtime, width);
    self->targets = reserve(runtime, classes);
    self->new_leads = reserve(runtime, BF_MAX_NEW_CLASSES);
    self->rival_leads = reserve(runtime, BF_MAX_NEW_CLASSES);
    self->class_lessons = bf_reserve(runtime, BF_LESSONS, classes * sizeof(uint32_t));
    self->first_lessons = bf_reserve(runtime, BF_LESSONS, BF_MAX_NEW_CLASSES * sizeof(uint32_t));
}

bf_status bf_open_lessons(bf_runtime *runtime) {
    bf_lessons *self = runtime->lessons;
    size_t width = (size_t)runtime->geometry.features, bytes = runtime->shape->lesson_bytes;
    section_header header;
    self->lead = bf_log(BF_LESSON_USUAL_ODDS * (float)runtime->shape->classes + 1);
    if (bytes == 0) return BF_OK;
    if (bytes < sizeof header) return BF_WRONG_LENGTH;
    memcpy(&header, runtime->model.lessons, sizeof header);
    if (header.version > SECTION_VERSION) return BF_WRONG_VERSION;
    if (header.backdrop_bytes > bytes - sizeof header) return BF_WRONG_LENGTH;
    bytes -= header.backdrop_bytes;
    runtime->backdrop.given = runtime->model.lessons + bytes;
    runtime->backdrop.given_count = header.backdrop_bytes / bf_picture_bytes(runtime->shape);
    if (header.version == 0) return BF_OK;
    if (header.axis_count > MOST_AXES ||
        bytes < sizeof header + (width + header.axis_count) * sizeof(float) + header.axis_count * width)
        return BF_WRONG_LENGTH;
    self->centre = (const void *)(runtime->model.lessons + sizeof header);
    self->shrinkage = self->centre + width;
    self->axes = (const int8_t *)(self->shrinkage + header.axis_count);
    self->axis_count = header.axis_count;
    self->least_similarity = header.least_similarity;
    if (header.lead > self->lead) self->lead = header.lead;
    int is_valid = isfinite(header.lead) && isfinite(header.least_similarity) && header.least_similarity >= 0 &&
                   bf_all_finite(self->centre, width + header.axis_count);
    return is_valid ? BF_OK : BF_BAD_VALUE;
}

uint32_t bf_find_known_class(const bf_runtime *runtime, const char *label) {
    const char *text = runtime->model.text;
    for (uint32_t index = 0; runtime->model.text_bytes && index < runtime->shape->classes; index++) {
        if (strcmp(text, label) == 0) return index;
        text += strlen(text) + 1;
    }
    return BF_NOTHING;
}

/* `bf_class_count` if it would be a new one. */
static uint32_t find_class(const bf_runtime *runtime, const char *label) {
    uint32_t index = bf_find_known_class(runtime, label);
    if (index != BF_NOTHING) return index;
    const uint32_t *first = runtime->lessons->first_lessons;
    for (index = runtime->shape->classes; index < bf_class_count(runtime); index++)
        if (strcmp(bf_lesson_at(runtime, *first++)->label, label) == 0) break;
    return index;
}

void bf_replay_lessons(bf_runtime *runtime, uint32_t count) {
    bf_lessons *self = runtime->lessons;
    self->count = 0;
    self->classes = runtime->shape->classes;
    if (runtime->memory.lessons > 0)
        memset(self->class_lessons, 0, (self->classes + BF_MAX_NEW_CLASSES) * sizeof(uint32_t));
    while (self->count < count) {
        bf_lesson *lesson = bf_lesson_at(runtime, self->count);
        if (lesson->label[0]) lesson->index = find_class(runtime, lesson->label);
        bf_extend_adapter(runtime);
    }
}

/* Leaves the frame's features, and gives its presence. The verdict stays that of the last step. */
static float look_at(bf_runtime *runtime, const uint8_t *image) {
    bf_verdict last = runtime->verdict;
    runtime->work = (bf_work){0};
    bf_forward(runtime, image, runtime->observed_norms, NULL, runtime->lessons->targets);
    if (runtime->body_status == BF_OK) bf_recognise(runtime, runtime->lessons->targets);
    float presence = bf_clamp(runtime->verdict.presence, -FLT_MAX, FLT_MAX);
    runtime->verdict = last;
    return presence;
}

bf_status bf_teach(bf_runtime *runtime, const uint8_t *image, const char *label) {
    if (!runtime || !image) return BF_BAD_ARGUMENT;
    uint32_t index = label ? find_class(runtime, label) : BF_NOTHING;
    size_t label_bytes = label ? strlen(label) : 0;
    if (index == bf_class_count(runtime)) {
        if (label_bytes == 0 || label_bytes >= BF_LABEL_BYTES) return BF_BAD_LABEL;
        if (index == runtime->shape->classes + BF_MAX_NEW_CLASSES) return BF_CLASSES_FULL;
    }
    if (bf_lesson_count(runtime) == bf_lesson_capacity(runtime)) return BF_LESSONS_FULL;

    bf_lesson *lesson = memset(bf_lesson_at(runtime, bf_lesson_count(runtime)), 0, bf_lesson_bytes(runtime));
    if (label && label_bytes < BF_LABEL_BYTES) memcpy(lesson->label, label, label_bytes);
    lesson->index = index;
    lesson->presence = look_at(runtime, image);
    if (runtime->body_status != BF_OK) return runtime->body_status;
    if (!bf_keep_features(runtime, lesson)) return BF_BAD_VALUE;
    if (!label) lesson->picture = bf_keep_picture(runtime, image);
    bf_extend_adapter(runtime);
    return BF_OK;
}

bf_status bf_undo_lesson(bf_runtime *runtime) {
    if (!runtime) return BF_BAD_ARGUMENT;
    if (bf_lesson_count(runtime) == 0) return BF_NO_SUCH_LESSON;
    if (bf_lesson_at(runtime, bf_lesson_count(runtime) - 1)->picture) bf_restart_backdrop(runtime);
    bf_replay_lessons(runtime, bf_lesson_count(runtime) - 1);
    return BF_OK;
}

bf_status bf_forget(bf_runtime *runtime, const char *label) {
    if (!runtime) return BF_BAD_ARGUMENT;
    uint32_t index = label ? find_class(runtime, label) : BF_NOTHING, kept = 0;
    for (uint32_t number = 0; number < bf_lesson_count(runtime); number++)
        if (bf_lesson_class(runtime, number) != index)
            memmove(bf_lesson_at(runtime, kept++), bf_lesson_at(runtime, number), bf_lesson_bytes(runtime));
    if (kept == bf_lesson_count(runtime)) return BF_NO_SUCH_LESSON;
    if (!label) bf_restart_backdrop(runtime);
    bf_replay_lessons(runtime, kept);
    return BF_OK;
}

uint32_t bf_class_count(const bf_runtime *runtime) { return runtime->lessons->classes; }
uint32_t bf_lesson_count(const bf_runtime *runtime) { return runtime->lessons->count; }
uint32_t bf_lesson_capacity(const bf_runtime *runtime) { return (uint32_t)runtime->memory.lessons; }

uint32_t bf_lesson_class(const bf_runtime *runtime, uint32_t number) {
    return number < bf_lesson_count(runtime) ? bf_lesson_at(runtime, number)->index : BF_NOTHING;
}

void bf_recognise_taught(bf_runtime *runtime, const float *logits) {
    float cosine, least_presence = 0;
    const bf_lesson *nearest = bf_nearest_lesson(runtime, &cosine);
    int shows_something = nearest->index != BF_NOTHING, leads = bf_judge_logits(runtime, logits, bf_class_count(runtime));
    if (cosine > BF_LESSON_SIMILAR && shows_something && nearest->presence < BF_LESSON_FAINTER)
        least_presence = nearest->presence - BF_LESSON_FAINTER;
    runtime->verdict.recognised =
        runtime->verdict.presence > least_presence && (cosine > BF_LESSON_ALIKE ? shows_something : leads);
}
