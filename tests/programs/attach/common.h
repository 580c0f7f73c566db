// What the programs in this folder share. Each says "ready", goes on until SIGUSR1 or the end of its input, and
// prints what it saw.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t is_over;

__attribute__((noipa)) long tick(long n) {
    return n * 31 + 100000;
}

static void end(int signal) {
    is_over = 1;
}

// The handler has a stack of its own, for the sake of programs with tiny ones.
static void say_ready(void) {
    static char stack[1 << 16];
    stack_t alternate = {.ss_sp = stack, .ss_size = sizeof stack};
    sigaltstack(&alternate, 0);
    struct sigaction action = {};
    action.sa_handler = end;
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGUSR1, &action, 0);
    write(1, "ready\n", 6);
}

static void wait_for_end_of_input(void) {
    char byte;
    while (read(0, &byte, 1) > 0) {
    }
}
