/* A picture is an image at BF_BACKDROP_SIDE cells a side, as levels [row][column][channel]. */
#ifndef BITFLEET_PICTURES_H
#define BITFLEET_PICTURES_H

#include "engine/runtime.h"
#include "lessons/backdrop_constants.h"

uint32_t bf_picture_bytes(const bf_shape *shape);
void bf_take_picture(const bf_shape *shape, const uint8_t *image, uint8_t *picture);
float bf_picture_distance(const bf_shape *shape, const uint8_t *frame, const uint8_t *picture);

/* `followed` is what the backdrop has slowly become. It starts as zeros, and each comparison moves it.
 * It may be NULL. */
uint32_t bf_followed_bytes(const bf_shape *shape);
bf_scene bf_compare_pictures(const bf_shape *shape, const uint8_t *frame, const uint8_t *picture, int16_t *followed);

#endif
