/* Lessons in a saved state. They suit any model that gives the same features, whatever its head. */
#include "lessons/lessons.h"

#include "engine/elementary.h"
#include "lessons/backdrop_constants.h"

/* FNV-1a by words, since a checksum by bytes would double the time that opening takes. */
static uint32_t mixed_in(uint32_t hash, const void *words, size_t bytes) {
    for (size_t at = 0; at + sizeof hash <= bytes; at += sizeof hash) {
        uint32_t word;
        memcpy(&word, (const uint8_t *)words + at, sizeof word);
        hash = (hash ^ word) * UINT32_C(0x01000193);
        hash ^= hash >> 15;
    }
    return hash;
}

uint32_t bf_hash_body(const bf_runtime *runtime, const uint8_t *model) {
    const bf_layout *at = &runtime->geometry.layout;
    const bf_shape *shape = runtime->shape;
    const uint32_t input[] = {shape->height, shape->width, shape->channels, shape->fit};
    uint32_t hash = mixed_in(UINT32_C(0x811C9DC5), input, sizeof input);
    hash = mixed_in(hash, model + at->stem_weights, at->head_weights - at->stem_weights);
    hash = mixed_in(hash, model + at->variance, at->class_square - at->variance);
    hash = mixed_in(hash, model + at->spread, at->body - at->spread);
    /* An external body may be left out of the file. What calibration measured through it stands for it. */
    if (shape->body != BF_BODY_EXTERNAL) hash = mixed_in(hash, model + at->body, at->lessons - at->body);
    size_t centre_bytes = runtime->lessons->centre ? (size_t)runtime->geometry.features * sizeof(float) : 0;
    return mixed_in(hash, runtime->lessons->centre, centre_bytes);
}

uint32_t bf_body_hash(const bf_runtime *runtime) { return runtime->lessons->body_hash; }

typedef struct saved_header {
    uint32_t body_hash, count;
} saved_header;

static saved_header header_of(const bf_saved_part *part) {
    saved_header header = {0};
    if (part && part->bytes >= sizeof header) memcpy(&header, part->data, sizeof header);
    return header;
}

uint32_t bf_saved_lessons_bytes(const bf_runtime *runtime, uint32_t count) {
    return (uint32_t)(sizeof(saved_header) + count * bf_lesson_bytes(runtime));
}

void bf_save_lessons(const bf_runtime *runtime, uint8_t *to) {
    saved_header header = {bf_body_hash(runtime), bf_lesson_count(runtime)};
    memcpy(to, &header, sizeof header);
    if (header.count > 0) memcpy(to + sizeof header, runtime->lessons->list, header.count * bf_lesson_bytes(runtime));
    bf_save_backdrop(runtime, to + bf_saved_lessons_bytes(runtime, header.count));
}

int bf_has_same_body(const bf_runtime *runtime, const bf_saved_part *part) {
    return part && header_of(part).body_hash == bf_body_hash(runtime);
}

static const char *saved_lesson(const bf_runtime *runtime, const bf_saved_part *part, uint32_t number) {
    return (const char *)part->data + bf_saved_lessons_bytes(runtime, number);
}

static int starts_new_class(const bf_runtime *runtime, const bf_saved_part *part, uint32_t number) {
    const char *label = saved_lesson(runtime, part, number);
    for (uint32_t earlier = 0; earlier < number; earlier++)
        if (strcmp(saved_lesson(runtime, part, earlier), label) == 0) return 0;
    return label[0] && bf_find_known_class(runtime, label) == BF_NOTHING;
}

bf_status bf_check_saved_lessons(const bf_runtime *runtime, const bf_saved_part *part) {
    if (!part) return BF_OK;
    if (part->version != BF_LESSONS_VERSION) return BF_WRONG_VERSION;
    uint32_t count = header_of(part).count, new_classes = 0;
    if (count > 0 && !bf_has_same_body(runtime, part)) return BF_OTHER_MODEL;
    if (count > BF_MAX_LESSONS) return BF_WRONG_LENGTH;
    uint32_t rest = part->bytes - bf_saved_lessons_bytes(runtime, count);
    if (rest != 0 && rest != bf_most_backdrop_bytes(runtime)) return BF_WRONG_LENGTH;
    if (count > bf_lesson_capacity(runtime)) return BF_LESSONS_FULL;
    for (uint32_t number = 0; number < count; number++) {
        bf_lesson lesson;
        memcpy(&lesson, saved_lesson(runtime, part, number), sizeof lesson);
        int has_class = lesson.label[0] || lesson.index == BF_NOTHING || lesson.index < runtime->shape->classes;
        if (lesson.label[BF_LABEL_BYTES - 1] || !has_class || !isfinite(lesson.presence) ||
            lesson.picture > (rest ? BF_BACKDROP_PICTURES : 0) ||
            !(lesson.scale >= 0 && lesson.scale <= BF_LARGEST_FEATURE / (INT8_MAX - 1)))
            return BF_BAD_VALUE;
        new_classes += (uint32_t)starts_new_class(runtime, part, number);
    }
    return new_classes > BF_MAX_NEW_CLASSES ? BF_CLASSES_FULL : BF_OK;
}

void bf_load_lessons(bf_runtime *runtime, const bf_saved_part *part) {
    uint32_t count = header_of(part).count;
    if (count > 0) memcpy(runtime->lessons->list, saved_lesson(runtime, part, 0), count * bf_lesson_bytes(runtime));
    bf_restart_backdrop(runtime);
    if (part && part->bytes > bf_saved_lessons_bytes(runtime, count))
        bf_load_backdrop(runtime, (const uint8_t *)saved_lesson(runtime, part, count));
    bf_replay_lessons(runtime, count);
}
