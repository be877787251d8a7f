/* The protocol of docs/firmware.md.
 *
 * A command is checked whole before it acts. None that acts is the start or the end of another,
 * so a line that was cut short does nothing.
 */
#include "modulator.h"

#define VERSIONS "protocol=1 firmware=1.0.0"
#define MOST_WORDS 5u
#define SYNTAX "syntax try HELP"

static uint32_t changes;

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
    uint32_t millihertz = parse_fixed(words[2], 3);
    uint32_t duty = parse_fixed(words[3], 2);
    bool on = same(words[4], "ON");
    require(on || same(words[4], "OFF"), SYNTAX);
    require(millihertz >= 1000 && millihertz <= 1000000000, "range frequency is 1 to 1000000 Hz");
    require(duty <= FULL_DUTY, "range duty is 0 to 100 percent");
    if (!refusal) {
        changes++;
        output_set(channel, millihertz, duty, on);
        report(channel);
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
}

static const struct {
    const char *name;
    uint32_t words;
    void (*run)(char **words);
} COMMANDS[] = {
    {"ID?", 1, identify}, {"SET", 5, set},      {"GET", 2, get},   {"ON", 2, turn},
    {"OFF", 2, turn},     {"COUNT?", 1, count}, {"PING", 2, ping}, {"HELP", 1, help},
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
