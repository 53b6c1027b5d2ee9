/* Compares a frame with the coarse pictures of its empty scene. docs/empty-scenes.md has the reasons, and
 * method_reference/backdrop.py is the plain reference.
 *
 * An edge is the difference between two neighbouring cells. Light moves those little, and an object adds some. */
#include "lessons/pictures.h"

#include "engine/taps.h"

enum { SIDE = BF_BACKDROP_SIDE, STEPS = SIDE - 1, EDGES = 2 * STEPS * SIDE, FOLLOWED_ONE = 64 };

uint32_t bf_picture_bytes(const bf_shape *shape) { return SIDE * SIDE * shape->channels; }
uint32_t bf_followed_bytes(const bf_shape *shape) { return EDGES * shape->channels * (uint32_t)sizeof(int16_t); }

/* A cell of an image smaller than the picture still has one pixel. */
static uint32_t cell_end(uint32_t cell, uint32_t side) {
    uint32_t start = cell * side / SIDE, end = (cell + 1) * side / SIDE;
    return end > start ? end : start + 1;
}

void bf_take_picture(const bf_shape *shape, const uint8_t *image, uint8_t *picture) {
    for (uint32_t row = 0; row < SIDE; row++)
        for (uint32_t column = 0; column < SIDE; column++) {
            uint32_t top = row * shape->height / SIDE, rows = cell_end(row, shape->height) - top;
            uint32_t left = column * shape->width / SIDE, columns = cell_end(column, shape->width) - left;
            for (uint32_t c = 0; c < shape->channels; c++) {
                uint32_t total = 0;
                for (size_t y = top; y < top + rows; y++)
                    for (size_t x = left; x < left + columns; x++)
                        total += image[(y * shape->width + x) * shape->channels + c];
                float light = 1 + (float)total / ((float)(rows * columns) * BF_BACKDROP_DARK);
                *picture++ = (uint8_t)(BF_BACKDROP_LEVELS * bf_log_of_normal(light) + 0.5f);
            }
        }
}

/* Edges are numbered [down or across][step][line]. This is where one starts in a picture, and its length. */
typedef struct edge {
    int start, length, step;
} edge;

static edge edge_at(int number, int channels) {
    int is_across = number / (STEPS * SIDE), step = number / SIDE % STEPS, line = number % SIDE;
    return is_across ? (edge){(line * SIDE + step) * channels, channels, step}
                     : (edge){(step * SIDE + line) * channels, SIDE * channels, step};
}

static int rise(const uint8_t *picture, edge at, int c) {
    return picture[at.start + at.length + c] - picture[at.start + c];
}

static int magnitude(int value) { return value < 0 ? -value : value; }

static float strength(const uint8_t *picture, edge at, int channels) {
    int most = 0;
    for (int c = 0; c < channels; c++) most = bf_max(most, magnitude(rise(picture, at, c)));
    return (float)most;
}

static float difference(const uint8_t *frame, const uint8_t *picture, edge at, int channels) {
    int most = 0;
    for (int c = 0; c < channels; c++) most = bf_max(most, magnitude(rise(frame, at, c) - rise(picture, at, c)));
    return (float)most;
}

float bf_picture_distance(const bf_shape *shape, const uint8_t *frame, const uint8_t *picture) {
    int channels = (int)shape->channels;
    float total = 0;
    for (int number = 0; number < EDGES; number++)
        total += bf_clamp(difference(frame, picture, edge_at(number, channels), channels), 0,
                          2 * BF_BACKDROP_TOLERANCE);
    return total / EDGES;
}

static int is_in_view(const uint8_t *frame, const uint8_t *picture, int channels) {
    const float most = BF_BACKDROP_STRONGEST;
    float remaining = BF_BACKDROP_FAINTEST * BF_BACKDROP_FAINTEST * (float)(EDGES * channels), all = remaining;
    for (int number = 0; number < EDGES; number++)
        for (int c = 0; c < channels; c++) {
            edge at = edge_at(number, channels);
            float taught = bf_clamp((float)rise(picture, at, c), -most, most);
            remaining += taught * bf_clamp((float)rise(frame, at, c), -most, most);
            all += taught * taught;
        }
    return remaining >= BF_BACKDROP_REMAINING * all;
}

static float neighbours_strength(const uint8_t *picture, edge at, int channels) {
    edge before = {at.start - at.length, at.length, 0}, after = {at.start + at.length, at.length, 0};
    float one = at.step > 0 ? strength(picture, before, channels) : 0;
    return bf_clamp(at.step < STEPS - 1 ? strength(picture, after, channels) : 0, one, FLT_MAX);
}

/* Whether an edge is neither as it was taught, nor as it has slowly become. */
static int has_changed(const uint8_t *frame, const uint8_t *picture, const int16_t *followed, edge at, int channels,
                       float tolerance) {
    int off = 0, own = 0;
    for (int c = 0; c < channels; c++) {
        int usual = followed ? followed[c] : 0;
        off = bf_max(off, magnitude(rise(frame, at, c) * FOLLOWED_ONE - usual));
        own = bf_max(own, magnitude(usual));
    }
    return (float)off > tolerance * FOLLOWED_ONE + BF_BACKDROP_OWN_SHARE * (float)own &&
           difference(frame, picture, at, channels) >
               tolerance + BF_BACKDROP_OWN_SHARE * strength(picture, at, channels) +
                   BF_BACKDROP_NEIGHBOUR_SHARE * neighbours_strength(picture, at, channels);
}

bf_scene bf_compare_pictures(const bf_shape *shape, const uint8_t *frame, const uint8_t *picture, int16_t *followed) {
    int channels = (int)shape->channels, changed = 0, added = 0;
    if (!is_in_view(frame, picture, channels)) return BF_OTHER_SCENE;
    float tolerance = bf_clamp(BF_BACKDROP_NOISE_GAIN * bf_picture_distance(shape, frame, picture),
                               BF_BACKDROP_TOLERANCE, 2 * BF_BACKDROP_TOLERANCE);
    uint8_t is_changed[EDGES / 8] = {0};
    for (int number = 0; number < EDGES; number++) {
        edge at = edge_at(number, channels);
        if (!has_changed(frame, picture, followed ? followed + number * channels : NULL, at, channels, tolerance)) continue;
        is_changed[number / 8] |= (uint8_t)(1 << number % 8);
        changed++;
        added += strength(frame, at, channels) > tolerance;
    }
    if (2 * changed > EDGES) return BF_OTHER_SCENE;

    /* What an object changes is not followed, so that a parked car never becomes backdrop. */
    for (int number = 0; followed && number < EDGES; number++)
        for (int c = 0; c < channels && !(is_changed[number / 8] >> number % 8 & 1); c++) {
            int16_t *own = followed + number * channels + c;
            int off = rise(frame, edge_at(number, channels), c) * FOLLOWED_ONE - *own;
            *own = (int16_t)(*own + (int)(BF_BACKDROP_RATE * (float)off));
        }
    return added < BF_BACKDROP_LEAST_EDGES ? BF_EMPTY_SCENE : BF_OCCUPIED_SCENE;
}
