/* The vector table, and what runs before anything else. */
#include "modulator.h"
#include "registers.h"

extern uint32_t stack_top[], bss_start[], bss_end[];
void on_reset(void);

/* A failed crystal raises an NMI. Resetting turns the outputs off and tells the host. */
static void on_fault(void)
{
    SCB_AIRCR = AIRCR_SYSRESETREQ;
    for (;;) {
    }
}

enum { RESET = 1, NMI = 2, HARD_FAULT = 3, SYSTICK = 15, FIRST_IRQ = 16 };

static const union {
    uint32_t *stack;
    void (*handler)(void);
} vectors[] __attribute__((section(".vectors"))) = {
    {.stack = stack_top},
    [RESET] = {.handler = on_reset},
    [NMI] = {.handler = on_fault},
    [HARD_FAULT] = {.handler = on_fault},
    [SYSTICK] = {.handler = on_tick},
    [FIRST_IRQ + USART1_IRQ] = {.handler = on_uart},
};

void on_reset(void)
{
    /* The serial bootloader starts us with its own table still mapped at zero. */
    SCB_VTOR = (uint32_t)vectors;
    for (volatile uint32_t *word = bss_start; word < bss_end; word++) {
        *word = 0;
    }
    run();
}
