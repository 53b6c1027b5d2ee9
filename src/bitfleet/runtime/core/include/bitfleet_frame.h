/* Turns a frame, as a camera gives it, into a model's image: turned upright, fitted as the shape says and
 * resized with antialiasing, as the training photos were. It uses integers alone, and no heap. */
#ifndef BITFLEET_FRAME_H
#define BITFLEET_FRAME_H

#include "bitfleet.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BF_MAX_FRAME_SIDE 16384
#define BF_MAX_FRAME_SHRINK 2048 /* frame pixels for one image pixel, along a side */

typedef enum bf_pixel_format {
    BF_RGB888,    /* bytes R, G, B */
    BF_BGR888,    /* bytes B, G, R */
    BF_RGBA8888,  /* bytes R, G, B and one that is ignored */
    BF_RGB565,    /* 16 bits, red at the top, with the low byte first */
    BF_RGB565_BE, /* the same with the high byte first, as esp32-camera gives it */
    BF_GREY,      /* one byte */
    BF_YUYV,      /* bytes Y, U, Y, V for two pixels */
    BF_NV21,      /* all rows of Y, then half as many rows of V, U pairs, at the same stride */
    BF_NV12,      /* the same with U, V pairs */
    BF_YUV420,    /* three separate planes, as Android's YUV_420_888: see `chroma` */
    BF_PIXEL_FORMAT_COUNT
} bf_pixel_format;

/* Fields left at zero mean tightly packed rows, an upright frame and the full range. */
typedef struct bf_frame {
    bf_pixel_format format;
    const uint8_t *pixels;
    size_t bytes;           /* at `pixels`; nothing past them is read */
    uint32_t width, height; /* as stored, before turning */
    uint32_t stride;        /* bytes from one row to the next */
    uint32_t quarter_turns; /* clockwise, to make it upright: 0 to 3 */
    uint32_t limited_range; /* 1 if Y spans 16 to 235, as in video, and not 0 to 255, as in JPEG */
    struct {
        const uint8_t *u, *v;
        size_t bytes;    /* at each of the two */
        uint32_t stride; /* bytes from one row to the next */
        uint32_t step;   /* bytes from one sample to the next */
    } chroma;            /* for BF_YUV420 alone, whose `pixels` are the Y plane */
} bf_frame;

/* The bytes that a frame of this format, size and stride takes at `pixels`; 0 if it is not valid. */
size_t bf_frame_bytes(const bf_frame *frame);

/* Fills `image`, [height][width][channels] of `shape`, for bf_step. The two must not overlap.
 * A refused frame leaves `image` as it was. */
bf_status bf_convert_frame(const bf_frame *frame, const bf_shape *shape, uint8_t *image);

#ifdef __cplusplus
}
#endif

#endif
