/* 72 MHz from an 8 MHz crystal; failing that, 64 or 8 MHz from the internal oscillator. */
#include "modulator.h"
#include "registers.h"

uint32_t clock_hz;
bool clock_is_crystal;

/* Gives up after about 0.1 s. A crystal takes about 2 ms to start. */
static bool wait_for(volatile uint32_t *status, uint32_t flag)
{
    for (uint32_t tries = 0; tries < 100; tries++) {
        if (*status & flag) {
            return true;
        }
        for (volatile uint32_t spin = 0; spin < 800; spin++) {
        }
    }
    return false;
}

/* APB1 may run at only 36 MHz, but its timers get that doubled: all four count at clock_hz. */
static bool run_from_pll(uint32_t pll)
{
    RCC_CFGR = pll | CFGR_PPRE1_HALF;
    RCC_CR |= CR_PLLON;
    if (wait_for(&RCC_CR, CR_PLLRDY)) {
        RCC_CFGR = pll | CFGR_PPRE1_HALF | CFGR_SW_PLL;
        if (wait_for(&RCC_CFGR, CFGR_SWS_PLL)) {
            return true;
        }
    }
    RCC_CFGR = 0;
    RCC_CR &= ~CR_PLLON;
    return false;
}

void clock_start(void)
{
    FLASH_ACR = ACR_PRFTBE | ACR_TWO_WAIT_STATES;
    RCC_CR |= CR_HSEON;
    if (wait_for(&RCC_CR, CR_HSERDY) && run_from_pll(CFGR_PLLSRC_HSE | CFGR_PLLMUL(9))) {
        RCC_CR |= CR_CSSON;
        clock_is_crystal = true;
        clock_hz = 72000000;
        return;
    }
    RCC_CR &= ~CR_HSEON;
    /* The internal oscillator reaches the PLL halved. */
    clock_hz = run_from_pll(CFGR_PLLMUL(16)) ? 64000000 : 8000000;
}
