/* The mean and mean square of each channel: of an image, and of a norm's input. */
#include "binary/strips.h"

#include <math.h>
#include <string.h>

#define CONTRAST_FLOOR 2.0f /* in grey levels */
#define MEAN_GAIN 4.0f

/* Bytes are totalled in columns, which compilers vectorise. Each column keeps to one channel. */
enum { COLUMNS = 48 };
enum { MOST_LINES = 65536 }; /* before 32 bits overflow */

static void total_bytes(const uint8_t *image, size_t size, int channels, uint64_t *totals,
                        uint64_t *squares) {
    while (size >= COLUMNS) {
        uint32_t column_totals[COLUMNS] = {0}, column_squares[COLUMNS] = {0};
        for (int line = 0; line < MOST_LINES && size >= COLUMNS; line++, size -= COLUMNS, image += COLUMNS) {
            for (int column = 0; column < COLUMNS; column++) {
                column_totals[column] += image[column];
                column_squares[column] += (uint16_t)(image[column] * image[column]);
            }
        }
        for (int column = 0; column < COLUMNS; column += channels) {
            for (int channel = 0; channel < channels; channel++) {
                totals[channel] += column_totals[column + channel];
                *squares += column_squares[column + channel];
            }
        }
    }
    for (; size > 0; size -= (size_t)channels, image += channels) {
        for (int channel = 0; channel < channels; channel++) {
            totals[channel] += image[channel];
            *squares += (uint64_t)(image[channel] * image[channel]);
        }
    }
}

bf_levels bf_measure_levels(bf_map map, const uint8_t *image) {
    uint64_t totals[BF_MAX_IMAGE_CHANNELS] = {0}, squares = 0;
    total_bytes(image, bf_map_size(map), map.channels, totals, &squares);
    uint64_t pixels = (uint64_t)map.height * (uint64_t)map.width, scatter = pixels * squares;
    for (int channel = 0; channel < map.channels; channel++) scatter -= totals[channel] * totals[channel];
    float variance = (float)scatter / (float)(pixels * pixels * (uint64_t)map.channels);
    bf_levels levels = {1 / sqrtf(variance + CONTRAST_FLOOR * CONTRAST_FLOOR), {0}};
    for (int channel = 0; channel < map.channels; channel++) {
        float mean = (float)totals[channel] / (float)pixels;
        levels.offsets[channel] = (mean / 255 - 0.5f) * MEAN_GAIN - mean * levels.gain;
    }
    return levels;
}

static float *band_totals(const bf_runtime *runtime, bf_moment_slot slot, bf_map map, int band) {
    return runtime->workspace.moments + (int)slot * runtime->workspace.moment_floats +
           2 * band * map.channels;
}

static void observe(const bf_runtime *runtime, bf_moment_slot slot, bf_map map, bf_strip strip,
                    const float *values, const int16_t *sums) {
    int band_rows = bf_band_rows(runtime, map), end = strip.first + strip.rows;
    for (int band = strip.first / band_rows, first = strip.first; first < end; first = ++band * band_rows) {
        float *totals = band_totals(runtime, slot, map, band);
        if (first == band * band_rows) memset(totals, 0, 2 * (size_t)map.channels * sizeof(float));
        int pixels = (bf_min((band + 1) * band_rows, end) - first) * map.width;
        size_t skipped = (size_t)(first - strip.first) * bf_row_size(map);
        if (values)
            runtime->kernels->add_moments(values + skipped, pixels, map.channels, totals);
        else
            runtime->kernels->add_sum_moments(sums + skipped, pixels, map.channels, totals);
    }
}

void bf_observe_values(const bf_runtime *runtime, bf_moment_slot slot, bf_map map, bf_strip strip,
                       const float *values) {
    observe(runtime, slot, map, strip, values, NULL);
}

void bf_observe_sums(const bf_runtime *runtime, bf_map map, bf_strip strip, const int16_t *sums) {
    observe(runtime, BF_RAW_MOMENTS, map, strip, NULL, sums);
}

static void average_bands(const bf_runtime *runtime, bf_moment_slot slot, bf_map map, int offset,
                          float *restrict out) {
    float share = 1 / (float)(map.height * map.width);
    const float *totals = band_totals(runtime, slot, map, 0) + offset;
    for (int c = 0; c < map.channels; c++) out[c] = totals[c] * share;
    for (int band = 1, bands = bf_band_count(runtime, map); band < bands; band++) {
        totals += 2 * map.channels;
        for (int c = 0; c < map.channels; c++) out[c] += totals[c] * share;
    }
}

void bf_collect_moments(const bf_runtime *runtime, bf_moment_slot slot, bf_map map, float *mean,
                        float *square) {
    average_bands(runtime, slot, map, 0, mean);
    if (square) average_bands(runtime, slot, map, map.channels, square);
}
