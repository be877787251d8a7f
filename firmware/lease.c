/* Puts the outputs in their safe state when a host that took the lease stops renewing it. */
#include "modulator.h"

/* A host that is busy for a few seconds keeps its light, and a dead one loses it within five. */
#define LEASE_TICKS (4u * TICKS_PER_SECOND)

static bool taken;
static uint32_t ticks_left;
static struct wave safe[CHANNELS];

void lease_start(void)
{
    for (uint32_t channel = 0; channel < CHANNELS; channel++) {
        safe[channel].on = false;
    }
    taken = true;
    lease_renew();
}

void lease_end(void)
{
    taken = false;
    ticks_left = 0;
}

/* This also revives a lease that has lapsed, so a host that wakes up is covered again. */
void lease_renew(void)
{
    ticks_left = taken ? LEASE_TICKS : 0;
}

void lease_set_safe(uint32_t channel, struct wave wave)
{
    safe[channel] = wave;
}

void lease_tick(void)
{
    if (!ticks_left || --ticks_left) {
        return;
    }
    changes++;
    for (uint32_t channel = 0; channel < CHANNELS; channel++) {
        if (safe[channel].on) {
            output_set(channel, safe[channel]);
        } else {
            output_switch(channel, false);
        }
    }
}
