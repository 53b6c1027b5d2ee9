/* Runs the C of docs/esp32.md, given as recipe.c, on files: main PARTITION FORMAT FRAME.
 * It prints the model's fingerprint and its number of classes on a line, and then the image. */
#include "recipe.c"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint32_t flash[896 * 256];
static uint8_t pixels[320 * 240 * 2], image[BF_MODEL_IMAGE_BYTES];
static float logits[BF_MODEL_MOST_CLASSES];

/* The test's "JPEG" is its decoded pixels. */
esp_err_t esp_jpeg_decode(esp_jpeg_image_cfg_t *job, esp_jpeg_image_output_t *size) {
    if (job->indata_size > job->outbuf_size) return ESP_FAIL;
    memcpy(job->outbuf, job->indata, job->indata_size);
    *size = (esp_jpeg_image_output_t){160, 120};
    return ESP_OK;
}

const esp_partition_t *esp_partition_find_first(int type, int subtype, const char *label) {
    static const esp_partition_t partition = {sizeof flash};
    return &partition;
}

esp_err_t esp_partition_mmap(const esp_partition_t *partition, size_t offset, size_t size, int memory,
                             const void **mapped, esp_partition_mmap_handle_t *handle) {
    *mapped = flash, *handle = 1;
    return ESP_OK;
}

void esp_partition_munmap(esp_partition_mmap_handle_t handle) {}

int main(int count, char **arguments) {
    memset(flash, 0xFF, sizeof flash);
    if (fread(flash, 1, sizeof flash, fopen(arguments[1], "rb")) == sizeof flash) return 1;
    size_t bytes = fread(pixels, 1, sizeof pixels, fopen(arguments[3], "rb"));
    camera_fb_t shot = {pixels, bytes, 320, 240, (pixformat_t)atoi(arguments[2])};
    bf_runtime *runtime;
    if (open_newest_model(&runtime) != BF_OK || to_image(runtime, &shot, image) != BF_OK) return 2;
    bf_step(runtime, image, logits);
    printf("%08x %u\n", (unsigned)bf_fingerprint(runtime), (unsigned)bf_class_count(runtime));
    fwrite(image, 1, sizeof image, stdout);
    return 0;
}
