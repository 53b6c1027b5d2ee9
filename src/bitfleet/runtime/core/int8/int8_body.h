/* What the parts of the int8 engine share. */
#ifndef BITFLEET_INT8_BODY_H
#define BITFLEET_INT8_BODY_H

#include "engine/runtime.h"
#include "kernels/int8_kernels.h"

/* A step at work. */
typedef struct bf_int8_job {
    bf_int8_step step;
    const bf_int8_kernels *kernels;
    const uint8_t *image;
    uint8_t *work;
    bf_filters filters;
    bf_requantiser to_levels, to_values; /* the second is a tap's, without its correction */
    float *moments;                      /* sums, squares and their centre; NULL unless it is measuring */
    int sampling, measured;              /* every so many rows and columns count; the pixels so far */
    int strip_pixels, most_pixels;       /* the last strip may be longer, and so saves a very short one */
    int window_stride;                   /* of a dense layer */
    uint8_t *windows;                    /* NULL: the input is its own windows */
    uint8_t *padding;
    int16_t *widened;
    int32_t *sums;
} bf_int8_job;

/* ---- int8_check.c ---- */

/* Of a body that bf_measure_int8_body has accepted. */
int bf_int8_values_are_valid(const uint32_t *file);

/* ---- int8_scratch.c ---- */

/* Divides a job's scratch from offset `start` of the working memory, which may be NULL, and returns its end.
 */
uint64_t bf_lay_out_job(bf_int8_job *job, uint64_t start, int for_vectors);

/* ---- int8_sums.c ---- */

static inline const uint8_t *bf_tensor_row(const bf_int8_job *job, const bf_layer *tensor, int row) {
    if (row >= tensor->rows_held) row %= tensor->rows_held;
    return (tensor->kind == BF_IMAGE ? job->image : job->work + tensor->place) +
           (size_t)row * bf_row_bytes(tensor);
}

/* Both fill `job->sums`: with a run of a dense layer's pixels, and with one row of any other layer. */
void bf_dense_sums(const bf_int8_job *job, int first_pixel, int pixels);
void bf_row_sums(const bf_int8_job *job, int row);
/* By channel, the value of one unit of the sums, and the bias. */
void bf_sum_units(const bf_int8_step *step, float *units, float *biases);

#endif
