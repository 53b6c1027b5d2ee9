/* Lessons: labelled frames, kept as their pooled features, and the adapter on the head that follows from them.
 *
 * The adapter is a kernel ridge regression on what the logits lack. docs/teaching.md has its equations, and
 * method_reference/lessons.py is its plain reference. It is a function of the list of lessons alone, so only
 * that list is saved, and a lesson that is taken back leaves no trace. The adaptation methods never see it. */
#ifndef BITFLEET_LESSONS_H
#define BITFLEET_LESSONS_H

#include "engine/runtime.h"
#include "lessons/lesson_constants.h"

#define BF_LESSONS_PART "lessons" /* in a saved state: the body's hash, a count, the lessons, the backdrop */
#define BF_LESSONS_VERSION 1
#define BF_LARGEST_FEATURE 1e9f /* so that no similarity overflows */

typedef struct bf_lesson {
    /* Class numbers differ between taught versions of a model, so where there is a label, that counts. It is
     * empty for nothing, and for a longer one, which only a class from training can have. */
    char label[BF_LABEL_BYTES];
    uint32_t index; /* of the class, or BF_NOTHING */
    float presence; /* of the frame, as the model judged it */
    uint32_t picture; /* 1 + the slot of the backdrop that it showed; else 0 */
    float scale;
    int8_t values[]; /* times `scale`: the features less the source's mean */
} bf_lesson;

static inline size_t bf_lesson_bytes(const bf_runtime *runtime) {
    return sizeof(bf_lesson) + ((size_t)runtime->geometry.features + 3) / 4 * 4;
}
static inline bf_lesson *bf_lesson_at(const bf_runtime *runtime, uint32_t number) {
    return (void *)(runtime->lessons->list + number * bf_lesson_bytes(runtime));
}

/* ---- lessons.c ---- */

void bf_plan_lessons(bf_runtime *runtime);
/* Once the model and the arena are in place. It checks the model's section on lessons. */
bf_status bf_open_lessons(bf_runtime *runtime);
/* Derives the classes and the adapter from the first `count` lessons of the list. */
void bf_replay_lessons(bf_runtime *runtime, uint32_t count);
/* BF_NOTHING if no class of the model's own has this label. */
uint32_t bf_find_known_class(const bf_runtime *runtime, const char *label);
/* Renews the verdict, after bf_apply_lessons. */
void bf_recognise_taught(bf_runtime *runtime, const float *logits);

/* ---- saved_lessons.c. `part` may be NULL. ---- */

/* Of all that the features depend on, and so not of the head. */
uint32_t bf_hash_body(const bf_runtime *runtime, const uint8_t *model);
uint32_t bf_saved_lessons_bytes(const bf_runtime *runtime, uint32_t count);
void bf_save_lessons(const bf_runtime *runtime, uint8_t *to);
/* Whether the state's model gave the same features as this one, as after `bitfleet teach`. */
int bf_has_same_body(const bf_runtime *runtime, const bf_saved_part *part);
bf_status bf_check_saved_lessons(const bf_runtime *runtime, const bf_saved_part *part);
void bf_load_lessons(bf_runtime *runtime, const bf_saved_part *part);

/* ---- backdrop.c ---- */

void bf_plan_backdrop(bf_runtime *runtime);
/* Forgets how the backdrop has changed since it was taught. */
void bf_restart_backdrop(bf_runtime *runtime);
bf_scene bf_judge_scene(bf_runtime *runtime, const uint8_t *image);
/* For a new lesson of nothing: its `picture`, which is 0 if the backdrop is known already. */
uint32_t bf_keep_picture(bf_runtime *runtime, const uint8_t *image);
/* A state holds the backdrop only where there is one. `to` has been zeroed. */
uint32_t bf_most_backdrop_bytes(const bf_runtime *runtime);
uint32_t bf_saved_backdrop_bytes(const bf_runtime *runtime);
void bf_save_backdrop(const bf_runtime *runtime, uint8_t *to);
void bf_load_backdrop(bf_runtime *runtime, const uint8_t *from);

/* ---- adapter.c ---- */

/* Rounds the last pass's features into a lesson. Returns 0 if they are not finite. */
int bf_keep_features(bf_runtime *runtime, bf_lesson *lesson);
/* Takes the next lesson of the list into the adapter. */
void bf_extend_adapter(bf_runtime *runtime);
/* Compares the last pass's features with each lesson. */
void bf_compare_with_lessons(bf_runtime *runtime);
/* After that: turns the model's logits into those of all classes. */
void bf_apply_lessons(const bf_runtime *runtime, float *logits);
const bf_lesson *bf_nearest_lesson(const bf_runtime *runtime, float *cosine);

#endif
