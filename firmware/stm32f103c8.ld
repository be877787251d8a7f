/* The chip has 20K of RAM. Using 8K lets the same image run on QEMU's STM32F100. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 64K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 8K
}

ENTRY(on_reset)
stack_top = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .bss (NOLOAD) : ALIGN(4) { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(4); bss_end = .; } > RAM
    .data : { *(.data*) } > RAM
}

ASSERT(SIZEOF(.data) == 0, "on_reset only zeroes variables: give none another initial value")
ASSERT(bss_end + 1K <= stack_top, "too little RAM is left for the stack")
