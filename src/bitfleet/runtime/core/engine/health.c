#include "engine/health.h"

#include <string.h>

enum { GRID = 4, ROWS_A_CELL = 6 };       /* of the coarse picture that the camera is judged by */
enum { FLAT = 8, DARK = 48, WHITE = 247 }; /* grey levels. A plain backdrop between the last two is no fault */
enum { RECENT_FRAMES = 1000, CHECKS_LAST_FRAMES = 20000 };

void bf_plan_health(bf_runtime *runtime) {
    uint64_t words = sizeof(bf_health) / sizeof(uint32_t) + runtime->shape->classes;
    runtime->health = (bf_health *)bf_reserve_state_integers(runtime, "health", 1, BF_BUFFERS, words, UINT32_MAX);
}

static uint32_t one_more(uint32_t count) { return count + (count < UINT32_MAX); }

/* The sum of some of a cell's rows, and how many bytes those hold. */
static uint32_t cell_sum(const bf_shape *shape, const uint8_t *image, size_t cell, uint32_t *bytes) {
    size_t top = cell / GRID * shape->height / GRID, bottom = (cell / GRID + 1) * shape->height / GRID;
    size_t width = (size_t)shape->width * shape->channels, step = (bottom - top + ROWS_A_CELL - 1) / ROWS_A_CELL;
    size_t left = cell % GRID * shape->width / GRID * shape->channels;
    size_t right = (cell % GRID + 1) * shape->width / GRID * shape->channels;
    uint32_t sum = *bytes = 0;
    for (size_t row = top; row < bottom; row += step, *bytes += (uint32_t)(right - left))
        for (size_t at = left; at < right; at++) sum += image[row * width + at];
    return sum;
}

/* A sensor's noise changes some sum in every frame, however still the scene. */
static void follow_camera(bf_health *health, const bf_shape *shape, const uint8_t *image) {
    uint32_t hash = 2166136261u, darkest = 255, brightest = 0;
    for (size_t cell = 0; cell < GRID * GRID; cell++) {
        uint32_t bytes, sum = cell_sum(shape, image, cell, &bytes);
        hash = (hash ^ sum) * 16777619u;
        if (bytes && sum / bytes < darkest) darkest = sum / bytes;
        if (bytes && sum / bytes > brightest) brightest = sum / bytes;
    }
    int is_blank = brightest - darkest < FLAT && (brightest < DARK || darkest > WHITE), is_repeat = 0;
    for (int age = 0; age < BF_CAMERA_BUFFERS; age++) is_repeat |= health->frame_hashes[age] == hash;
    memmove(health->frame_hashes + 1, health->frame_hashes, (BF_CAMERA_BUFFERS - 1) * sizeof hash);
    health->frame_hashes[0] = hash;
    health->dark_frames = is_blank ? one_more(health->dark_frames) : 0;
    health->frozen_frames = is_repeat ? one_more(health->frozen_frames) : 0;
}

void bf_follow_health(bf_runtime *runtime, const uint8_t *image) {
    bf_health *health = runtime->health;
    const bf_verdict *verdict = &runtime->verdict;
    follow_camera(health, runtime->shape, image);
    if (runtime->recognition.totals[BF_SINCE_DISTINCT] > 0 || health->frozen_frames > 0) return;
    if (health->distinct >= RECENT_FRAMES) {
        health->distinct /= 2, health->recognised /= 2, health->sure /= 2;
        for (uint32_t label = 0; label < runtime->shape->classes; label++) health->answers[label] /= 2;
    }
    health->distinct++;
    health->recognised += verdict->recognised != 0;
    health->sure += verdict->sure != 0;
    if (verdict->recognised && verdict->top < runtime->shape->classes) health->answers[verdict->top]++;
    health->distinct_since_check = one_more(health->distinct_since_check);
}

/* One lesson after a check is that frame's own correction. More have made it another classifier. */
int bf_checks_hold(const bf_runtime *runtime) {
    const bf_health *health = runtime->health;
    return runtime->lessons->count - health->lessons_at_check <= 1 &&
           health->distinct_since_check < CHECKS_LAST_FRAMES;
}
