/* The pictures that frames taught as nothing have left, in the model and in lessons. */
#include "engine/elementary.h"
#include "lessons/lessons.h"
#include "lessons/pictures.h"

void bf_plan_backdrop(bf_runtime *runtime) {
    bf_backdrop *self = &runtime->backdrop;
    uint64_t bytes = bf_picture_bytes(runtime->shape);
    self->frame = bf_reserve(runtime, BF_BUFFERS, bytes);
    self->followed = bf_reserve(runtime, BF_BUFFERS, bf_followed_bytes(runtime->shape));
    self->taught = bf_reserve(runtime, BF_LESSONS, runtime->memory.lessons > 0 ? BF_BACKDROP_PICTURES * bytes : 0);
}

static uint8_t *picture_in(const bf_runtime *runtime, uint32_t slot) {
    return runtime->backdrop.taught + (slot - 1) * bf_picture_bytes(runtime->shape);
}

/* The model's pictures, and then the lessons'. NULL for a lesson without one. */
static const uint8_t *picture_at(const bf_runtime *runtime, uint32_t index) {
    const bf_backdrop *self = &runtime->backdrop;
    if (index < self->given_count) return self->given + index * bf_picture_bytes(runtime->shape);
    uint32_t slot = bf_lesson_at(runtime, index - self->given_count)->picture;
    return slot ? picture_in(runtime, slot) : NULL;
}

/* A camera that moves, or a scene that does, gives a new picture with every lesson. None of them is a backdrop. */
static int is_steady(const bf_runtime *runtime) {
    uint32_t in_a_row = 0;
    for (uint32_t number = 0; number < runtime->lessons->count; number++) {
        const bf_lesson *lesson = bf_lesson_at(runtime, number);
        if (lesson->index == BF_NOTHING) in_a_row = lesson->picture ? in_a_row + 1 : 0;
    }
    return in_a_row < BF_BACKDROP_PICTURES;
}

static bf_scene compare_with_nearest(const bf_runtime *runtime, uint32_t lessons, int16_t *followed) {
    const bf_backdrop *self = &runtime->backdrop;
    const uint8_t *nearest = NULL;
    float least = FLT_MAX;
    for (uint32_t index = 0; index < self->given_count + lessons; index++) {
        const uint8_t *picture = picture_at(runtime, index);
        float distance = picture ? bf_picture_distance(runtime->shape, self->frame, picture) : FLT_MAX;
        if (distance < least) least = distance, nearest = picture;
    }
    return nearest ? bf_compare_pictures(runtime->shape, self->frame, nearest, followed) : BF_OTHER_SCENE;
}

static int has_backdrop(const bf_runtime *runtime) {
    for (uint32_t index = 0; index < runtime->backdrop.given_count + runtime->lessons->count; index++)
        if (picture_at(runtime, index)) return 1;
    return 0;
}

bf_scene bf_judge_scene(bf_runtime *runtime, const uint8_t *image) {
    if (!has_backdrop(runtime)) return BF_OTHER_SCENE;
    bf_take_picture(runtime->shape, image, runtime->backdrop.frame);
    return compare_with_nearest(runtime, is_steady(runtime) ? runtime->lessons->count : 0, runtime->backdrop.followed);
}

void bf_restart_backdrop(bf_runtime *runtime) { memset(runtime->backdrop.followed, 0, bf_followed_bytes(runtime->shape)); }

/* One that no lesson has, or else that of the oldest, which keeps only its features. */
static uint32_t take_slot(const bf_runtime *runtime) {
    bf_lesson *oldest = NULL;
    uint32_t used = 0;
    for (uint32_t number = runtime->lessons->count; number-- > 0;)
        if (bf_lesson_at(runtime, number)->picture) used |= 1u << (oldest = bf_lesson_at(runtime, number))->picture;
    for (uint32_t slot = 1; slot <= BF_BACKDROP_PICTURES; slot++)
        if (!(used >> slot & 1)) return slot;
    uint32_t slot = oldest->picture;
    oldest->picture = 0;
    return slot;
}

uint32_t bf_keep_picture(bf_runtime *runtime, const uint8_t *image) {
    bf_take_picture(runtime->shape, image, runtime->backdrop.frame);
    if (compare_with_nearest(runtime, runtime->lessons->count, NULL) == BF_EMPTY_SCENE) return 0;
    uint32_t slot = take_slot(runtime);
    memcpy(picture_in(runtime, slot), runtime->backdrop.frame, bf_picture_bytes(runtime->shape));
    return slot;
}

uint32_t bf_most_backdrop_bytes(const bf_runtime *runtime) {
    return BF_BACKDROP_PICTURES * bf_picture_bytes(runtime->shape) + bf_followed_bytes(runtime->shape);
}

uint32_t bf_saved_backdrop_bytes(const bf_runtime *runtime) {
    return has_backdrop(runtime) ? bf_most_backdrop_bytes(runtime) : 0;
}

/* Only the pictures of present lessons are saved, so that one that was taken back leaves no trace. */
void bf_save_backdrop(const bf_runtime *runtime, uint8_t *to) {
    uint32_t bytes = bf_picture_bytes(runtime->shape);
    if (!has_backdrop(runtime)) return;
    for (uint32_t number = 0; number < runtime->lessons->count; number++) {
        uint32_t slot = bf_lesson_at(runtime, number)->picture;
        if (slot) memcpy(to + (slot - 1) * bytes, picture_in(runtime, slot), bytes);
    }
    memcpy(to + BF_BACKDROP_PICTURES * bytes, runtime->backdrop.followed, bf_followed_bytes(runtime->shape));
}

void bf_load_backdrop(bf_runtime *runtime, const uint8_t *from) {
    uint32_t bytes = BF_BACKDROP_PICTURES * bf_picture_bytes(runtime->shape);
    if (runtime->memory.lessons > 0) memcpy(runtime->backdrop.taught, from, bytes);
    memcpy(runtime->backdrop.followed, from + bytes, bf_followed_bytes(runtime->shape));
}
