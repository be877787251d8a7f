/* What the firmware's files offer each other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* clock.c */
extern uint32_t clock_hz;
extern bool clock_is_crystal;
void clock_start(void);

/* watchdog.c */
extern const char *reset_cause;
void watchdog_start(void);
void watchdog_start_ticks(void);
void watchdog_feed_if_due(void);
void on_tick(void);

/* outputs.c. Channels count from 0, and duties are in hundredths of a percent. */
#define CHANNELS 4u
#define FULL_DUTY 10000u
void outputs_start(void);
void output_set(uint32_t channel, uint32_t millihertz, uint32_t duty, bool on);
void output_switch(uint32_t channel, bool on);
uint32_t output_millihertz(uint32_t channel);
uint32_t output_duty(uint32_t channel);
bool output_is_on(uint32_t channel);

/* uart.c. A byte that was damaged, or a run that was lost, is received as one zero. */
void uart_start(void);
bool uart_receive(uint8_t *byte);
void uart_print(const char *text);
void uart_print_fixed(uint32_t value, uint32_t decimals);
void on_uart(void);

/* commands.c */
void command_run(char *line);

/* main.c */
void run(void);
