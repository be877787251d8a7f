/* The protocol of docs/firmware.md.
 *
 * A command is checked whole before it acts. None that acts is the start or the end of another,
 * so a line that was cut short does nothing.
 */
#include "modulator.h"

#define VERSIONS "protocol=1 firmware=1.1.0"
#define MOST_WORDS 5u
#define SYNTAX "syntax try HELP"

uint32_t changes;

/* The first thing found wrong with the line in hand. */
static const char *refusal;

static void require(bool condition, const char *reason)
{
    if (!condition && !refusal) {
        refusal = reason;
    }
}

static bool same(const char *word, const char *other)
{
    while (*word && *word == *other) {
        word++, other++;
    }
    return *word == *other;
}

static uint32_t append_digit(uint32_t value, char digit)
{
    require(digit >= '0' && digit <= '9', SYNTAX);
    uint64_t longer = value * 10ull + (uint8_t)(digit - '0');
    return longer > UINT32_MAX ? UINT32_MAX : (uint32_t)longer;
}

/* A decimal number, in units of its last allowed place. */
static uint32_t parse_fixed(const char *word, uint32_t decimals)
{
    uint32_t value = append_digit(0, *word++);
    while (*word && *word != '.') {
        value = append_digit(value, *word++);
    }
    if (*word) {
        require(*++word, SYNTAX);
    }
    for (; decimals; decimals--) {
        value = append_digit(value, *word ? *word++ : '0');
    }
    require(!*word, SYNTAX);
    return value;
}

static uint32_t parse_channel(const char *word)
{
    uint32_t channel = parse_fixed(word, 0) - 1;
    require(channel < CHANNELS, "range channel is 1 to 4");
    return channel;
}

/* Hertz, percent, and ON or OFF. */
static struct wave parse_wave(char **words)
{
    struct wave wave;
    wave.millihertz = parse_fixed(words[0], 3);
    wave.duty = parse_fixed(words[1], 2);
    wave.on = same(words[2], "ON");
    require(wave.on || same(words[2], "OFF"), SYNTAX);
    require(wave.millihertz >= 1000 && wave.millihertz <= 1000000000,
            "range frequency is 1 to 1000000 Hz");
    require(wave.duty <= FULL_DUTY, "range duty is 0 to 100 percent");
    return wave;
}

static void report(uint32_t channel)
{
    uart_print("CH ");
    uart_print_fixed(channel + 1, 0);
    uart_print(" ");
    uart_print_fixed(output_millihertz(channel), 3);
    uart_print(" ");
    uart_print_fixed(output_duty(channel), 2);
    uart_print(output_is_on(channel) ? " ON" : " OFF");
}

static void identify(char **words)
{
    (void)words;
    uart_print("ID lifilab-modulator " VERSIONS " clock=");
    uart_print(clock_is_crystal ? "crystal hz=" : "internal hz=");
    uart_print_fixed(clock_hz, 0);
    uart_print(" channels=4 reset=");
    uart_print(reset_cause);
}

static void set(char **words)
{
    uint32_t channel = parse_channel(words[1]);
    struct wave wave = parse_wave(words + 2);
    if (!refusal) {
        changes++;
        output_set(channel, wave);
        report(channel);
    }
}

static void safe(char **words)
{
    uint32_t channel = parse_channel(words[1]);
    struct wave wave = parse_wave(words + 2);
    if (!refusal) {
        lease_set_safe(channel, wave);
        uart_print("OK");
    }
}

static void lease(char **words)
{
    bool start = same(words[1], "START");
    require(start || same(words[1], "END"), SYNTAX);
    if (!refusal) {
        (start ? lease_start : lease_end)();
        uart_print("OK");
    }
}

static void get(char **words)
{
    uint32_t channel = parse_channel(words[1]);
    if (!refusal) {
        report(channel);
    }
}

static void turn(char **words)
{
    bool on = same(words[0], "ON");
    if (same(words[1], "ALL")) {
        changes++;
        for (uint32_t channel = 0; channel < CHANNELS; channel++) {
            output_switch(channel, on);
        }
        uart_print(on ? "ALL ON" : "ALL OFF");
        return;
    }
    uint32_t channel = parse_channel(words[1]);
    if (!refusal) {
        changes++;
        output_switch(channel, on);
        report(channel);
    }
}

static void count(char **words)
{
    (void)words;
    uart_print("COUNT ");
    uart_print_fixed(changes, 0);
}

static void ping(char **words)
{
    uint32_t number = parse_fixed(words[1], 0);
    if (!refusal) {
        uart_print("PONG ");
        uart_print_fixed(number, 0);
    }
}

static void help(char **words)
{
    (void)words;
    uart_print("HELP ID? | SET n hertz percent ON/OFF | GET n | ON n/ALL | OFF n/ALL | COUNT? | PING k");
    uart_print(" | LEASE START/END | SAFE n hertz percent ON/OFF");
}

static const struct {
    const char *name;
    uint32_t words;
    void (*run)(char **words);
} COMMANDS[] = {
    {"ID?", 1, identify}, {"SET", 5, set},      {"GET", 2, get},   {"ON", 2, turn},
    {"OFF", 2, turn},     {"COUNT?", 1, count}, {"PING", 2, ping}, {"HELP", 1, help},
    {"LEASE", 2, lease},  {"SAFE", 5, safe},
};

/* Counts every word, but keeps only the first MOST_WORDS. */
static uint32_t split(char *line, char **words)
{
    uint32_t found = 0;
    for (bool in_word = false; *line; line++) {
        if (*line == ' ') {
            *line = '\0';
        } else if (!in_word && found++ < MOST_WORDS) {
            words[found - 1] = line;
        }
        in_word = *line;
    }
    return found;
}

void command_run(char *line)
{
    char *words[MOST_WORDS];
    uint32_t found = split(line, words);
    if (!found) {
        return;
    }
    refusal = SYNTAX;
    for (uint32_t place = 0; place < sizeof COMMANDS / sizeof *COMMANDS; place++) {
        if (found == COMMANDS[place].words && same(words[0], COMMANDS[place].name)) {
            refusal = 0;
            COMMANDS[place].run(words);
        }
    }
    if (refusal) {
        uart_print("ERR ");
        uart_print(refusal);
    }
    uart_print("\r\n");
}
