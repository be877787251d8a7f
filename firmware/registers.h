/* The STM32F103 registers that the firmware uses, named as in ST's reference manual RM0008. */
#pragma once

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define BIT(number) (1u << (number))

#define RCC_CR REGISTER(0x40021000)
#define CR_HSEON BIT(16)
#define CR_HSERDY BIT(17)
#define CR_CSSON BIT(19)
#define CR_PLLON BIT(24)
#define CR_PLLRDY BIT(25)

#define RCC_CFGR REGISTER(0x40021004)
#define CFGR_SW_PLL 2u
#define CFGR_SWS_PLL (2u << 2)
#define CFGR_PPRE1_HALF (4u << 8)
#define CFGR_PLLSRC_HSE BIT(16)
#define CFGR_PLLMUL(factor) (((factor) - 2u) << 18)

#define RCC_APB2ENR REGISTER(0x40021018)
#define APB2_AFIO BIT(0)
#define APB2_GPIOA BIT(2)
#define APB2_GPIOB BIT(3)
#define APB2_TIM1 BIT(11)
#define APB2_USART1 BIT(14)

#define RCC_APB1ENR REGISTER(0x4002101C)
#define APB1_TIM2 BIT(0)
#define APB1_TIM3 BIT(1)
#define APB1_TIM4 BIT(2)

#define RCC_CSR REGISTER(0x40021024)
#define CSR_RMVF BIT(24)
#define CSR_PORRSTF BIT(27)
#define CSR_SFTRSTF BIT(28)
#define CSR_IWDGRSTF BIT(29)

#define FLASH_ACR REGISTER(0x40022000)
#define ACR_TWO_WAIT_STATES 2u
#define ACR_PRFTBE BIT(4)

#define GPIOA 0x40010800u
#define GPIOB 0x40010C00u
#define GPIO_CR(port, pin) REGISTER((port) + (pin) / 8 * 4)
#define GPIO_BSRR(port) REGISTER((port) + 0x10)
#define PIN_PULLED_INPUT 0x8u
#define PIN_ALTERNATE_OUTPUT 0x9u /* Push-pull, 10 MHz. */

static inline void pin_configure(uint32_t port, uint32_t pin, uint32_t mode)
{
    uint32_t shift = pin % 8 * 4;
    GPIO_CR(port, pin) = (GPIO_CR(port, pin) & ~(0xFu << shift)) | mode << shift;
}

#define TIM1 0x40012C00u
#define TIM2 0x40000000u
#define TIM3 0x40000400u
#define TIM4 0x40000800u
#define TIM_CR1(timer) REGISTER((timer) + 0x00)
#define CR1_CEN BIT(0)
#define CR1_ARPE BIT(7)
#define TIM_EGR(timer) REGISTER((timer) + 0x14)
#define EGR_UG BIT(0)
#define TIM_CCMR1(timer) REGISTER((timer) + 0x18)
#define CCMR1_OC1PE BIT(3)
#define CCMR1_OC1M_PWM1 (6u << 4)
#define TIM_CCER(timer) REGISTER((timer) + 0x20)
#define CCER_CC1E BIT(0)
#define TIM_PSC(timer) REGISTER((timer) + 0x28)
#define TIM_ARR(timer) REGISTER((timer) + 0x2C)
#define TIM_CCR1(timer) REGISTER((timer) + 0x34)
#define TIM_BDTR(timer) REGISTER((timer) + 0x44)
#define BDTR_MOE BIT(15)

#define USART1_IRQ 37
#define USART1_SR REGISTER(0x40013800)
#define SR_FE BIT(1)
#define SR_NE BIT(2)
#define SR_ORE BIT(3)
#define SR_RXNE BIT(5)
#define SR_TXE BIT(7)
#define USART1_DR REGISTER(0x40013804)
#define USART1_BRR REGISTER(0x40013808)
#define USART1_CR1 REGISTER(0x4001380C)
#define CR1_RE BIT(2)
#define CR1_TE BIT(3)
#define CR1_RXNEIE BIT(5)
#define CR1_UE BIT(13)

#define IWDG_KR REGISTER(0x40003000)
#define KR_UNLOCK 0x5555u
#define KR_RELOAD 0xAAAAu
#define KR_START 0xCCCCu
#define IWDG_PR REGISTER(0x40003004)
#define PR_DIVIDE_BY_32 3u
#define IWDG_RLR REGISTER(0x40003008)

/* The Cortex-M3's own. */
#define SYST_CSR REGISTER(0xE000E010)
#define CSR_ENABLE BIT(0)
#define CSR_TICKINT BIT(1)
#define CSR_CLKSOURCE_CORE BIT(2)
#define SYST_RVR REGISTER(0xE000E014)
#define SYST_CVR REGISTER(0xE000E018)
#define NVIC_ISER(irq) REGISTER(0xE000E100 + (irq) / 32 * 4)
#define SCB_VTOR REGISTER(0xE000ED08)
#define SCB_AIRCR REGISTER(0xE000ED0C)
#define AIRCR_SYSRESETREQ (0x05FAu << 16 | BIT(2))
