/* A bare Cortex-M7, as `qemu-system-arm -M mps2-an500 -semihosting` emulates it.
 *
 * The emulator's "flash" is writable and its RAM is large, so the memory protection unit is set to
 * fault on what a small chip could not do. At the end, the deepest use of the stack is printed. */
#include "board.h"

#include <string.h>

int main(void);
void board_reset(void);

/* From the linker script. */
extern uint32_t board_stack_bottom[], board_stack_top[];
extern uint8_t board_data_source[], board_data_start[], board_data_end[], board_bss_start[], board_bss_end[];
extern uint8_t board_ram_bytes[];

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define MPU_CONTROL REGISTER(0xE000ED94)
#define MPU_BASE REGISTER(0xE000ED9C)
#define MPU_ATTRIBUTES REGISTER(0xE000EDA0)

#define FLASH_BYTES (4u << 20)
#define UNUSED_STACK 0xA5C3E187u
enum { CLOCK_HZ = 25000000, TICKS_A_SECOND = 1000 };

/* ---- Semihosting: the emulator reads and prints for us ---- */

enum { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_EXIT_EXTENDED = 0x20 };
enum { READ_BINARY = 1, WRITE = 4, APPLICATION_EXIT = 0x20026 };

static int console, frames;

static int ask_host(int operation, uintptr_t first, uintptr_t second, uintptr_t third) {
    uintptr_t arguments[] = {first, second, third};
    register int result __asm__("r0") = operation;
    register uintptr_t *block __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(result) : "r"(block) : "memory");
    return result;
}

static int open_file(const char *name, uintptr_t mode) {
    return ask_host(SYS_OPEN, (uintptr_t)name, mode, strlen(name));
}

static _Noreturn void stop(int status) {
    for (;;) ask_host(SYS_EXIT_EXTENDED, APPLICATION_EXIT, (uintptr_t)status, 0);
}

size_t board_read_frame(uint8_t *image, size_t bytes) {
    if (frames == 0) frames = open_file("frames.bin", READ_BINARY);
    if (frames < 0) stop(board_fail("there is no frames.bin in the current folder"));
    return bytes - (size_t)ask_host(SYS_READ, (uintptr_t)frames, (uintptr_t)image, bytes);
}

void board_print(const char *text) { ask_host(SYS_WRITE, (uintptr_t)console, (uintptr_t)text, strlen(text)); }

/* ---- The clock ---- */

static volatile uint32_t ticks;

static void on_tick(void) { ticks++; }

uint64_t board_now_ns(void) {
    enum { ENABLE_WITH_INTERRUPT = 7 };
    SYSTICK_RELOAD = CLOCK_HZ / TICKS_A_SECOND - 1;
    SYSTICK_CONTROL = ENABLE_WITH_INTERRUPT;
    return (uint64_t)ticks * (1000000000 / TICKS_A_SECOND);
}

const char *board_name(void) { return "an emulated Cortex-M7, whose timings mean nothing"; }

/* ---- Starting ---- */

static void allow(uint32_t region, uintptr_t start, uintptr_t bytes, uint32_t access) {
    enum { VALID = 1 << 4, NORMAL_MEMORY = 1 << 17, ENABLE = 1 };
    MPU_BASE = (uint32_t)start | VALID | region;
    MPU_ATTRIBUTES = access | NORMAL_MEMORY | (uint32_t)(__builtin_ctz(bytes) - 1) << 1 | ENABLE;
}

static void set_up_processor(void) {
    enum { FULL_FPU_ACCESS = 15 << 20, READ_ONLY = 6 << 24, READ_WRITE = 3 << 24, NEVER_EXECUTE = 1 << 28 };
    COPROCESSOR_ACCESS |= FULL_FPU_ACCESS;
    allow(0, 0, FLASH_BYTES, READ_ONLY);
    allow(1, (uintptr_t)board_stack_bottom, (uintptr_t)board_ram_bytes, READ_WRITE | NEVER_EXECUTE);
    MPU_CONTROL = 1;
    __asm__ volatile("dsb\n isb" ::: "memory");
}

static void paint_stack(void) {
    uint32_t *in_use;
    __asm__ volatile("mov %0, sp" : "=r"(in_use));
    for (volatile uint32_t *word = board_stack_bottom; word < in_use; word++) *word = UNUSED_STACK;
}

static uint32_t deepest_stack_bytes(void) {
    const volatile uint32_t *word = board_stack_bottom;
    while (*word == UNUSED_STACK) word++;
    return (uint32_t)((uintptr_t)board_stack_top - (uintptr_t)word);
}

void board_reset(void) {
    set_up_processor();
    memcpy(board_data_start, board_data_source, (uintptr_t)board_data_end - (uintptr_t)board_data_start);
    memset(board_bss_start, 0, (uintptr_t)board_bss_end - (uintptr_t)board_bss_start);
    paint_stack();
    console = open_file(":tt", WRITE);
    int status = main();
    board_print("stack ");
    board_print_number(deepest_stack_bytes(), 10);
    board_print("\n");
    stop(status);
}

static void on_fault(void) { stop(board_fail("the processor faulted")); }

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void), (*unused[11])(void), (*systick)(void);
} VECTORS = {board_stack_top, board_reset, on_fault, on_fault, {0}, on_tick};
