CROSS ?= arm-none-eabi-
BUILD ?= build

FLAGS := -mcpu=cortex-m3 -mthumb -std=c11 -Os -g -ffreestanding -nostdlib \
	-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Werror -Wl,--fatal-warnings
SOURCES := $(wildcard *.c)

$(BUILD)/modulator.bin: $(BUILD)/modulator.elf
	$(CROSS)objcopy -O binary $< $@

$(BUILD)/modulator.elf: $(SOURCES) $(wildcard *.h) stm32f103c8.ld Makefile
	mkdir -p $(BUILD)
	$(CROSS)gcc $(FLAGS) -T stm32f103c8.ld $(SOURCES) -lgcc -o $@

flash: $(BUILD)/modulator.bin
	st-flash --reset write $< 0x08000000

clean:
	rm -f $(BUILD)/modulator.elf $(BUILD)/modulator.bin

.PHONY: flash clean
