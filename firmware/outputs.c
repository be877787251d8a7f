/* Four square waves, each from channel 1 of a timer of its own. */
#include "modulator.h"
#include "registers.h"

/* One less than the timers allow, so that a pulse as long as the period fits in 16 bits. */
#define LONGEST_PERIOD 65535u

static const struct {
    uint32_t timer, port, pin;
} WIRING[CHANNELS] = {{TIM1, GPIOA, 8}, {TIM2, GPIOA, 0}, {TIM3, GPIOA, 6}, {TIM4, GPIOB, 6}};

static struct {
    uint32_t prescaler, period, pulse;
    bool on;
} outputs[CHANNELS];

static uint32_t rounded(uint64_t numerator, uint64_t denominator)
{
    return (uint32_t)((numerator + denominator / 2) / denominator);
}

/* Drives the pins low. It needs no clock, so it can run before the crystal is awaited. */
void outputs_start(void)
{
    for (uint32_t channel = 0; channel < CHANNELS; channel++) {
        uint32_t timer = WIRING[channel].timer;
        TIM_CCR1(timer) = 0;
        TIM_CCMR1(timer) = CCMR1_OC1M_PWM1 | CCMR1_OC1PE;
        TIM_CCER(timer) = CCER_CC1E;
        if (timer == TIM1) {
            TIM_BDTR(timer) = BDTR_MOE;
        }
        TIM_CR1(timer) = CR1_ARPE | CR1_CEN;
        pin_configure(WIRING[channel].port, WIRING[channel].pin, PIN_ALTERNATE_OUTPUT);
    }
}

/* The smallest prescaler gives the finest steps of frequency and of duty. */
void output_set(uint32_t channel, struct wave wave)
{
    uint32_t prescaler = rounded(clock_hz * 1000ull, wave.millihertz) / LONGEST_PERIOD + 1;
    uint32_t period = rounded(clock_hz * 1000ull, (uint64_t)wave.millihertz * prescaler);
    outputs[channel].prescaler = prescaler;
    outputs[channel].period = period;
    outputs[channel].pulse = rounded(period * wave.duty, FULL_DUTY);
    output_switch(channel, wave.on);
}

void output_switch(uint32_t channel, bool on)
{
    uint32_t timer = WIRING[channel].timer;
    outputs[channel].on = on;
    TIM_PSC(timer) = outputs[channel].prescaler - 1;
    TIM_ARR(timer) = outputs[channel].period - 1;
    TIM_CCR1(timer) = on ? outputs[channel].pulse : 0;
    TIM_EGR(timer) = EGR_UG; /* All three take effect now, together. */
}

uint32_t output_millihertz(uint32_t channel)
{
    return rounded(clock_hz * 1000ull, outputs[channel].prescaler * outputs[channel].period);
}

uint32_t output_duty(uint32_t channel)
{
    return rounded(outputs[channel].pulse * FULL_DUTY, outputs[channel].period);
}

bool output_is_on(uint32_t channel)
{
    return outputs[channel].on;
}
