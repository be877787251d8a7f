/* Resets the chip, and so turns the outputs off, if the main loop stops for about a second. */
#include "modulator.h"
#include "registers.h"

#define WATCHDOG_HZ (40000u / 32)

const char *reset_cause;
static volatile bool due;

void watchdog_start(void)
{
    uint32_t flags = RCC_CSR;
    RCC_CSR = CSR_RMVF;
    reset_cause = flags & CSR_IWDGRSTF  ? "watchdog"
                  : flags & CSR_SFTRSTF ? "software"
                  : flags & CSR_PORRSTF ? "power"
                                        : "pin";
    IWDG_KR = KR_START;
    IWDG_KR = KR_UNLOCK;
    IWDG_PR = PR_DIVIDE_BY_32;
    IWDG_RLR = WATCHDOG_HZ;
    IWDG_KR = KR_RELOAD;
}

void watchdog_start_ticks(void)
{
    SYST_RVR = clock_hz / TICKS_PER_SECOND - 1;
    SYST_CVR = 0;
    SYST_CSR = CSR_ENABLE | CSR_TICKINT | CSR_CLKSOURCE_CORE;
}

/* Feeding takes both the interrupt and the main loop, so that losing either is noticed. */
void on_tick(void)
{
    due = true;
}

/* Returns whether a tick has passed. */
bool watchdog_feed_if_due(void)
{
    if (!due) {
        return false;
    }
    due = false;
    IWDG_KR = KR_RELOAD;
    return true;
}
