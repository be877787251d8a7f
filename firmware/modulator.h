/* What the firmware's files offer each other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* clock.c */
extern uint32_t clock_hz;
extern bool clock_is_crystal;
void clock_start(void);

/* watchdog.c */
#define TICKS_PER_SECOND 10u
extern const char *reset_cause;
void watchdog_start(void);
void watchdog_start_ticks(void);
bool watchdog_feed_if_due(void);
void on_tick(void);

/* outputs.c. Channels count from 0, and duties are in hundredths of a percent. */
#define CHANNELS 4u
#define FULL_DUTY 10000u
struct wave {
    uint32_t millihertz, duty;
    bool on;
};
void outputs_start(void);
void output_set(uint32_t channel, struct wave wave);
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

/* lease.c */
void lease_start(void);
void lease_end(void);
void lease_renew(void);
void lease_set_safe(uint32_t channel, struct wave wave);
void lease_tick(void);

/* commands.c. `changes` counts what has acted on the outputs, for COUNT?. */
extern uint32_t changes;
void command_run(char *line);

/* main.c */
void run(void);
