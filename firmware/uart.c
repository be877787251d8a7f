/* USART1 on PA9 (TX) and PA10 (RX), 8N1. An interrupt receives while replies are being sent. */
#include "modulator.h"
#include "registers.h"

#define BAUD 115200u
#define QUEUE_SIZE 1024u
#define TX_PIN 9u
#define RX_PIN 10u

static volatile uint8_t queue[QUEUE_SIZE];
static volatile uint32_t stored, taken;

void uart_start(void)
{
    GPIO_BSRR(GPIOA) = BIT(RX_PIN); /* Pulled up, a loose cable sends no noise. */
    pin_configure(GPIOA, RX_PIN, PIN_PULLED_INPUT);
    USART1_BRR = (clock_hz + BAUD / 2) / BAUD;
    USART1_CR1 = CR1_UE | CR1_TE | CR1_RE | CR1_RXNEIE;
    pin_configure(GPIOA, TX_PIN, PIN_ALTERNATE_OUTPUT);
    NVIC_ISER(USART1_IRQ) = BIT(USART1_IRQ % 32);
}

static void store(uint8_t byte)
{
    if (stored - taken < QUEUE_SIZE) {
        queue[stored % QUEUE_SIZE] = byte;
        stored++;
    } else {
        queue[(stored - 1) % QUEUE_SIZE] = 0;
    }
}

void on_uart(void)
{
    uint32_t status = USART1_SR;
    if (!(status & (SR_RXNE | SR_ORE))) {
        return;
    }
    uint8_t byte = (uint8_t)USART1_DR; /* Reading SR and then DR clears every flag. */
    store(status & (SR_FE | SR_NE | SR_ORE) ? 0 : byte);
}

bool uart_receive(uint8_t *byte)
{
    if (taken == stored) {
        return false;
    }
    *byte = queue[taken % QUEUE_SIZE];
    taken++;
    return true;
}

static void send(char character)
{
    while (!(USART1_SR & SR_TXE)) {
    }
    USART1_DR = (uint8_t)character;
}

void uart_print(const char *text)
{
    while (*text) {
        send(*text++);
    }
}

/* Prints value / 10^decimals. */
void uart_print_fixed(uint32_t value, uint32_t decimals)
{
    char digits[10];
    uint32_t count = 0;
    while (value || count <= decimals) {
        digits[count++] = (char)('0' + value % 10);
        value /= 10;
    }
    while (count) {
        if (count == decimals) {
            send('.');
        }
        send(digits[--count]);
    }
}
