/* What docs/esp32.md uses of ESP-IDF, esp32-camera and esp_jpeg, as their manuals describe it. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define EXT_RAM_BSS_ATTR __attribute__((section(".ext_ram.bss")))

typedef enum { ESP_OK, ESP_FAIL } esp_err_t;

typedef enum { PIXFORMAT_RGB565, PIXFORMAT_YUV422, PIXFORMAT_GRAYSCALE, PIXFORMAT_JPEG } pixformat_t;
typedef struct {
    uint8_t *buf;
    size_t len, width, height;
    pixformat_t format;
} camera_fb_t;

enum { JPEG_IMAGE_FORMAT_RGB888, JPEG_IMAGE_SCALE_1_2 };
typedef struct {
    uint8_t *indata, *outbuf;
    uint32_t indata_size, outbuf_size;
    int out_format, out_scale;
} esp_jpeg_image_cfg_t;
typedef struct {
    uint16_t width, height;
} esp_jpeg_image_output_t;
esp_err_t esp_jpeg_decode(esp_jpeg_image_cfg_t *job, esp_jpeg_image_output_t *size);

enum { ESP_PARTITION_TYPE_DATA, ESP_PARTITION_MMAP_DATA };
typedef uint32_t esp_partition_mmap_handle_t;
typedef struct {
    uint32_t size;
} esp_partition_t;
const esp_partition_t *esp_partition_find_first(int type, int subtype, const char *label);
esp_err_t esp_partition_mmap(const esp_partition_t *partition, size_t offset, size_t size, int memory,
                             const void **mapped, esp_partition_mmap_handle_t *handle);
void esp_partition_munmap(esp_partition_mmap_handle_t handle);
