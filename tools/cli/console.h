/* Standard output and standard error: whole lines, progress, and ending on Ctrl-C or a closed
 * pipe. */
#ifndef CLI_CONSOLE_H
#define CLI_CONSOLE_H

#include "failure.h"

#include <stdio.h>

void console_open(void);

/* Ctrl-C, SIGTERM and SIGHUP end the process at once, or at the release if they come in between. */
void hold_interrupts(void);
void release_interrupts(void);

/* Bracket one result on standard output, which is flushed whole. */
void begin_result(void);
void end_result(void);

/* False once standard output takes no more: there is no point in going on. */
bool console_listening(void);

/* The exit status, given that of the command. A reader that has left is no failure. */
int console_close(int status);

/* Prints "apunn: " and one line to standard error, from any thread. */
void say(const char *format, ...) PRINTF_LIKE(1);

/* Says the latest failure unless `ok`, and gives the exit status for it. */
int exit_status(bool ok);

/* Replaces the status line, if standard error is a terminal. */
void show_progress(const char *format, ...) PRINTF_LIKE(1);

/* Writes a user's text with its control characters as '?', so that one line stays one line. */
void print_text(FILE *stream, const char *text);

/* Prints our own words, then such text, and ends the line. */
void print_field(const char *title, const char *text);

#endif
