/* Standard output and standard error: whole lines, progress, and the ways to be told to stop. */
#include "console.h"

#include "utf8.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static atomic_int holding;
static atomic_int held_signal;
static atomic_int progress_shown;
static bool on_terminal;
static int output_error;

static void erase_progress(void)
{
    if (atomic_exchange(&progress_shown, 0)) {
        ssize_t written = write(STDERR_FILENO, ERASE_LINE, sizeof ERASE_LINE - 1);
        (void)written;
    }
}

/* Dying of the signal, rather than exiting, is what stops a shell loop around the command. */
static void die_of(int number)
{
    erase_progress();
    signal(number, SIG_DFL);
    raise(number);
}

/* A second Ctrl-C does not wait. A second SIGTERM does, since `timeout` always sends two. */
static void on_interrupt(int number)
{
    bool insists = atomic_exchange(&held_signal, number) == SIGINT && number == SIGINT;

    if (insists || !holding) {
        die_of(number);
    }
}

/* Without SA_RESTART, a write that waits for a slow reader would fail in the middle of a line. */
static void catch_interrupt(int number)
{
    struct sigaction action;

    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
        action = (struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART};
        sigaction(number, &action, NULL);
    }
}

void console_open(void)
{
    const char *terminal = getenv("TERM");

    on_terminal = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    catch_interrupt(SIGHUP);
    catch_interrupt(SIGINT);
    catch_interrupt(SIGTERM);
}

void hold_interrupts(void)
{
    holding = 1;
}

void release_interrupts(void)
{
    holding = 0;
    if (held_signal) {
        die_of(held_signal);
    }
}

void begin_result(void)
{
    hold_interrupts();
    if (progress_shown && isatty(STDOUT_FILENO)) {
        erase_progress();
    }
}

void end_result(void)
{
    if ((fflush(stdout) != 0 || ferror(stdout)) && !output_error) {
        output_error = errno;
    }
    release_interrupts();
}

bool console_listening(void)
{
    return !output_error;
}

int console_close(int status)
{
    end_result();
    erase_progress();

    if (output_error && output_error != EPIPE) {
        say("standard output: %s", strerror(output_error));
        return EXIT_FAILURE;
    }
    return status;
}

void print_text(FILE *stream, const char *text)
{
    while (*text) {
        struct character character = utf8_character(text);

        if (is_control(character)) {
            putc('?', stream);
        } else {
            fwrite(text, 1, character.length, stream);
        }
        text += character.length;
    }
}

void print_field(const char *title, const char *text)
{
    fputs(title, stdout);
    print_text(stdout, text);
    putchar('\n');
}

void say(const char *format, ...)
{
    char text[PATH_MAX + 2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    flockfile(stderr);
    erase_progress();
    fputs("apunn: ", stderr);
    print_text(stderr, text);
    putc('\n', stderr);
    funlockfile(stderr);
}

int exit_status(bool ok)
{
    if (!ok) {
        say("%s", failure_text());
    }
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

void show_progress(const char *format, ...)
{
    char text[80];
    va_list arguments;

    if (!on_terminal) {
        return;
    }

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    progress_shown = 1;
    fprintf(stderr, ERASE_LINE "%s", text);
    fflush(stderr);
}
