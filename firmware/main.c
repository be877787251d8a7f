/* Starts the chip, then gathers received bytes into lines. */
#include "modulator.h"
#include "registers.h"

#define LONGEST_LINE 63u
#define DELETE 0x7F
#define RENEWAL 0x06
#define FIRST_MILLIHERTZ 1000000u

static char line[LONGEST_LINE + 1];
static uint32_t length;
static bool spoiled;

static void end_line(void)
{
    line[length] = '\0';
    if (spoiled) {
        uart_print("ERR line too long or garbled\r\n");
    } else {
        command_run(line);
    }
    length = 0;
    spoiled = false;
}

static void take(uint8_t byte)
{
    if (byte == RENEWAL) {
        lease_renew();
    } else if (byte == '\r' || byte == '\n') {
        end_line();
    } else if (byte == '\b' || byte == DELETE) {
        length -= length > 0;
    } else if (byte >= ' ' && byte < DELETE && length < LONGEST_LINE) {
        line[length++] = (char)(byte >= 'a' && byte <= 'z' ? byte - 'a' + 'A' : byte);
    } else {
        spoiled = true;
    }
}

void run(void)
{
    RCC_APB2ENR = APB2_AFIO | APB2_GPIOA | APB2_GPIOB | APB2_TIM1 | APB2_USART1;
    RCC_APB1ENR = APB1_TIM2 | APB1_TIM3 | APB1_TIM4;
    watchdog_start();
    outputs_start();
    clock_start();
    for (uint32_t channel = 0; channel < CHANNELS; channel++) {
        output_set(channel, (struct wave){FIRST_MILLIHERTZ, FULL_DUTY / 2, false});
    }
    watchdog_start_ticks();
    uart_start();
    uart_print("\r\nBOOT lifilab-modulator\r\n");

    /* It never sleeps, because a sleeping STM32 is hard for a programmer to attach to. */
    for (;;) {
        uint8_t byte;
        if (watchdog_feed_if_due()) {
            lease_tick();
        }
        if (uart_receive(&byte)) {
            take(byte);
        }
    }
}
