/* Resizes as Pillow's antialiased bilinear filter does: a triangle as wide as the shrink, along the rows,
 * rounded to whole levels, and then down the columns. A binary network notices even that rounding.
 *
 * Each output column sweeps the upright frame from top to bottom. A row's samples under the filter are
 * summed once, and shared between the two output pixels that the row lies between. So a sample is read
 * twice in all, and nothing is buffered. Colour is converted last, on the few output pixels. */
#include "frames/plane.h"

enum {
    PLACE_BITS = 15,       /* fraction bits of a place in the frame */
    LEVEL = 256,           /* a resized value is kept in 256ths of a level */
    MOST_WEIGHT = 1 << 23, /* of one filter, so that 255 times it fits in 31 bits */
};

/* The filters along one side of a plane, in the upright frame's direction. */
typedef struct axis {
    ptrdiff_t step; /* bytes from one sample to the next */
    int32_t samples;
    int32_t start, spacing; /* the first filter's centre and the step to the next, with PLACE_BITS */
    int32_t bits, radius;   /* a filter's centre, radius and weights have `bits` fraction bits */
} axis;

/* One plane's progress down an output column. */
typedef struct sweep {
    axis across, down;
    ptrdiff_t corner, left;            /* offsets of the top left sample, and of the first under the filter */
    int32_t rising, columns;           /* samples under it: up to its centre, and in all */
    uint32_t left_weight, peak_weight; /* of the first of those, and of the first past the centre */
    uint32_t row_weight;               /* of all of them */
    int32_t row;                       /* the next to be summed */
    uint32_t next_sum, next_weight;    /* what the next output pixel has so far */
} sweep;

/* `outputs` filters, `spacing` frame pixels apart, about the middle of a side of `pixels`. */
static axis make_axis(uint32_t pixels, int shift, uint32_t step, int is_reversed, uint32_t outputs,
                      int32_t spacing) {
    const int32_t one = 1 << PLACE_BITS;
    axis side = {.step = is_reversed ? -(ptrdiff_t)step : (ptrdiff_t)step, .bits = PLACE_BITS};
    side.samples = ((int32_t)pixels + shift) >> shift;
    side.spacing = spacing >> shift;
    /* The last sample of an odd side covers a pixel that is not there. Reversed, that comes first. */
    int32_t absent = is_reversed ? (side.samples << shift) - (int32_t)pixels : 0;
    int32_t first_centre = absent * one + ((int32_t)pixels * one - (int32_t)(outputs - 1) * spacing) / 2;
    side.start = (first_centre >> shift) - one / 2;
    int32_t radius = side.spacing > one ? side.spacing : one, reach = (radius >> PLACE_BITS) + 2;
    while (reach * reach > MOST_WEIGHT >> side.bits) side.bits--;
    side.radius = radius >> (PLACE_BITS - side.bits);
    return side;
}

/* A frame is turned by walking through it in another direction. */
static void turn_upright(sweep *column, const bf_plane *plane, const bf_frame *frame, const bf_shape *shape,
                         uint32_t across, uint32_t down) {
    uint32_t turns = frame->quarter_turns, is_sideways = turns % 2;
    axis x = make_axis(frame->width, plane->x_shift, plane->step, turns >= 2,
                       is_sideways ? shape->height : shape->width, (int32_t)(is_sideways ? down : across));
    axis y = make_axis(frame->height, plane->y_shift, plane->stride, turns == 1 || turns == 2,
                       is_sideways ? shape->width : shape->height, (int32_t)(is_sideways ? across : down));
    column->across = is_sideways ? y : x;
    column->down = is_sideways ? x : y;
    column->corner =
        (x.step < 0 ? x.step * (1 - x.samples) : 0) + (y.step < 0 ? y.step * (1 - y.samples) : 0);
}

/* Past the outermost samples, which only an enlarged frame reaches, the edge goes on. */
static int32_t centre_of(const axis *side, uint32_t output) {
    int32_t place = side->start + (int32_t)output * side->spacing, last = (side->samples - 1) << PLACE_BITS;
    if (side->spacing <= 1 << PLACE_BITS && place > last) place = last;
    return place < 0 ? 0 : place >> (PLACE_BITS - side->bits);
}

static int32_t first_under(const axis *side, int32_t centre) {
    return centre < side->radius ? 0 : ((centre - side->radius) >> side->bits) + 1;
}

/* How many samples lie before a place, which is above 0. */
static int32_t end_before(const axis *side, int32_t place) {
    int32_t end = ((place - 1) >> side->bits) + 1;
    return end < side->samples ? end : side->samples;
}

static uint32_t weight_of(const axis *side, int32_t centre, int32_t sample) {
    int32_t distance = (sample << side->bits) - centre;
    int32_t weight = side->radius - (distance < 0 ? -distance : distance);
    return weight > 0 ? (uint32_t)weight : 0;
}

static void start_column(sweep *column, uint32_t x) {
    const axis *across = &column->across;
    int32_t centre = centre_of(across, x), left = first_under(across, centre);
    column->left = column->corner + left * across->step;
    column->rising = end_before(across, centre + 1) - left;
    column->columns = end_before(across, centre + across->radius) - left;
    column->left_weight = weight_of(across, centre, left);
    column->peak_weight = weight_of(across, centre, left + column->rising);
    column->row_weight = 0;
    for (int32_t index = 0; index < column->columns; index++)
        column->row_weight += weight_of(across, centre, left + index);
}

/* The sum of `count` samples from `offset` on, with weights that change by `slope` at each. */
static inline uint32_t ramp_sum(const bf_plane *plane, size_t offset, size_t step, int32_t count,
                                uint32_t weight, uint32_t slope) {
    const uint8_t *low = plane->first + plane->low_byte, *high = plane->first + !plane->low_byte;
    uint32_t sum = 0;
    if (plane->mask == 255)
        for (; count > 0; count--, offset += step, weight += slope) sum += low[offset] * weight;
    else
        for (; count > 0; count--, offset += step, weight += slope)
            sum += ((uint32_t)(low[offset] | high[offset] << 8) << 3 >> plane->shift & plane->mask) * weight;
    return sum;
}

static uint32_t row_level(const sweep *column, const bf_plane *plane) {
    size_t step = (size_t)column->across.step,
           left = (size_t)(column->left + column->row * column->down.step);
    size_t peak = left + (size_t)column->rising * step;
    uint32_t slope = 1u << column->across.bits;
    uint32_t sum =
        ramp_sum(plane, left, step, column->rising, column->left_weight, slope) +
        ramp_sum(plane, peak, step, column->columns - column->rising, column->peak_weight, 0 - slope);
    return (sum + column->row_weight / 2) / column->row_weight;
}

/* Output pixel `y` of the column, from 0 to 255 * LEVEL, rounded down. Ask for the pixels in order. */
static int32_t next_level(sweep *column, const bf_plane *plane, uint32_t y) {
    const axis *down = &column->down;
    int32_t centre = centre_of(down, y), next_centre = centre_of(down, y + 1);
    uint32_t sum = column->next_sum, weight = column->next_weight;
    if (y == 0 || down->spacing <= 1 << PLACE_BITS) { /* enlarging, a row serves more than two pixels */
        column->row = first_under(down, centre);
        sum = weight = 0;
    }
    column->next_sum = column->next_weight = 0;
    for (int32_t end = end_before(down, centre + down->radius); column->row < end; column->row++) {
        uint32_t level = row_level(column, plane);
        uint32_t own = weight_of(down, centre, column->row), next = weight_of(down, next_centre, column->row);
        sum += level * own, weight += own;
        column->next_sum += level * next, column->next_weight += next;
    }
    /* A sensor cuts RGB565's low bits off, so on average they held half of their range. */
    uint32_t cut_off = (255u - plane->mask) * LEVEL / 2;
    return (int32_t)(sum / weight * LEVEL + sum % weight * LEVEL / weight + cut_off);
}

/* Colour follows ITU-R BT.601, with factors in 4096ths. */
static uint8_t to_byte(int32_t scaled) {
    int32_t level = (scaled + 4096 * LEVEL / 2) / (4096 * LEVEL);
    return (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
}

static void store_rgb(const int32_t rgb[3], uint32_t channels, uint8_t *pixel) {
    if (channels == 1)
        pixel[0] = to_byte(1225 * rgb[0] + 2404 * rgb[1] + 467 * rgb[2]);
    else
        for (int index = 0; index < 3; index++) pixel[index] = to_byte(4096 * rgb[index]);
}

static void store_yuv(const int32_t yuv[3], int limited_range, uint32_t channels, uint8_t *pixel) {
    int32_t y = 4096 * yuv[0], u = yuv[1] - 128 * LEVEL, v = yuv[2] - 128 * LEVEL;
    if (limited_range) y = 4769 * (yuv[0] - 16 * LEVEL), u = u * 255 / 224, v = v * 255 / 224;
    if (channels == 1) {
        pixel[0] = to_byte(y);
        return;
    }
    pixel[0] = to_byte(y + 5743 * v);
    pixel[1] = to_byte(y - 1410 * u - 2925 * v);
    pixel[2] = to_byte(y + 7258 * u);
}

bf_status bf_convert_frame(const bf_frame *frame, const bf_shape *shape, uint8_t *image) {
    bf_plane planes[3];
    bf_status status = bf_frame_planes(frame, planes);
    if (status != BF_OK) return status;
    if (!shape || !image || frame->quarter_turns > 3) return BF_BAD_ARGUMENT;
    if (!shape->width || !shape->height || (shape->channels != 1 && shape->channels != 3))
        return BF_BAD_SHAPE;

    uint32_t across =
        ((frame->quarter_turns % 2 ? frame->height : frame->width) << PLACE_BITS) / shape->width;
    uint32_t down = ((frame->quarter_turns % 2 ? frame->width : frame->height) << PLACE_BITS) / shape->height;
    /* A crop keeps the side that shrinks less whole. */
    if (shape->fit == BF_FIT_CROP) across = down = across < down ? across : down;
    if ((across > down ? across : down) > BF_MAX_FRAME_SHRINK << PLACE_BITS) return BF_TOO_LARGE;

    int is_rgb = frame->format < BF_GREY; /* the RGB formats come first */
    int plane_count = is_rgb || (frame->format != BF_GREY && shape->channels == 3) ? 3 : 1;
    sweep columns[3] = {0};
    for (int index = 0; index < plane_count; index++)
        turn_upright(&columns[index], &planes[index], frame, shape, across, down);
    for (uint32_t x = 0; x < shape->width; x++) {
        for (int index = 0; index < plane_count; index++) start_column(&columns[index], x);
        for (uint32_t y = 0; y < shape->height; y++) {
            int32_t levels[3] = {0, 128 * LEVEL, 128 * LEVEL};
            for (int index = 0; index < plane_count; index++)
                levels[index] = next_level(&columns[index], &planes[index], y);
            uint8_t *pixel = image + ((size_t)y * shape->width + x) * shape->channels;
            if (is_rgb)
                store_rgb(levels, shape->channels, pixel);
            else
                store_yuv(levels, frame->limited_range != 0, shape->channels, pixel);
        }
    }
    return BF_OK;
}
