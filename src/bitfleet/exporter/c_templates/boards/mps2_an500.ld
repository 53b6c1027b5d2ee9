/* QEMU's mps2-an500, cut down to `board_ram_bytes` of RAM. There is no heap, so malloc does not link. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = board_ram_bytes
}
ASSERT((board_ram_bytes & (board_ram_bytes - 1)) == 0 && board_ram_bytes <= 4M, "BOARD_RAM must be a power of two up to 4M")
ENTRY(board_reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text .text.*) } > FLASH
    .rodata : { *(.rodata .rodata.*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH

    /* At the bottom of RAM, an overflow faults at once and overwrites nothing. */
    .stack (NOLOAD) : { board_stack_bottom = .; . += 8K; board_stack_top = .; } > RAM
    .data : ALIGN(4) { board_data_start = .; *(.data .data.*) board_data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : { board_bss_start = .; *(.bss .bss.* COMMON) board_bss_end = .; } > RAM
    board_data_source = LOADADDR(.data);
}
