// stepped MODE: single-steps one warm call of `work`, and prints each instruction's address and bytes.
// With `nested` the call is made from `parent`, and with `new` its first argument has never been seen before.
//
// Stepping is slow, which would make the call a late one. So each read of the counter is given the time at full speed.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <x86intrin.h>

#define FUNCTION __attribute__((noipa)) long

enum { TRAP_FLAG = 0x100, LONGEST_INSTRUCTION = 15, MOST_STEPS = 20000, WARM_CALLS = 100000, TRIES = 9 };
// Any length will do that is neither a function's cheapest call nor a long one.
enum { TICKS_BETWEEN_READS = 150 };

struct trace {
    int steps;
    const unsigned char *addresses[MOST_STEPS];
};

static struct trace traces[TRIES];
static struct trace *trace;
static unsigned long ticks;
static unsigned long stack_of_caller;
static long key;
static int has_new_keys;

FUNCTION work(long n, const char *label) {
    return n * 0x9e3779b9 + label[0] + 100000;
}

static void on_step(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *next = (unsigned char *)registers[REG_RIP];
    if (next == (void *)work && !trace->steps) {
        stack_of_caller = registers[REG_RSP];
    }
    if (!stack_of_caller) {
        return;
    }
    const unsigned char *last = trace->steps ? trace->addresses[trace->steps - 1] : next;
    if (last[0] == 0x0f && last[1] == 0x31) {
        ticks += TICKS_BETWEEN_READS;
        registers[REG_RAX] = (unsigned)ticks;
        registers[REG_RDX] = ticks >> 32;
    }
    static const unsigned char *return_address;
    if (!trace->steps) {
        return_address = *(unsigned char **)stack_of_caller;
    }
    if (next == return_address || trace->steps == MOST_STEPS) {
        registers[REG_EFL] &= ~TRAP_FLAG;
        stack_of_caller = 0;
        return;
    }
    trace->addresses[trace->steps++] = next;
}

FUNCTION call_work(const char *label, int is_stepped) {
    key += has_new_keys;
    if (is_stepped) {
        ticks = __rdtsc();
        __writeeflags(__readeflags() | TRAP_FLAG);
    }
    return work(key, label) + 1;
}

FUNCTION warm_up_and_step(const char *label) {
    for (int call = 0; call <= WARM_CALLS; call++) {
        call_work(label, call == WARM_CALLS);
    }
    return 0;
}

FUNCTION parent(const char *label) {
    return warm_up_and_step(label) + 1;
}

static int by_steps(const void *a, const void *b) {
    return ((struct trace *)a)->steps - ((struct trace *)b)->steps;
}

int main(int argc, char **argv) {
    char *label = strdup("select * from orders");
    has_new_keys = !strcmp(argv[1], "new");
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, 0);
    for (trace = traces; trace < traces + TRIES; trace++) {
        (strcmp(argv[1], "nested") ? warm_up_and_step : parent)(label);
    }
    // Now and then a call is due a baseline, or is its group's costliest. The median is an ordinary one.
    qsort(traces, TRIES, sizeof *traces, by_steps);
    trace = &traces[TRIES / 2];
    int memory = open("/proc/self/mem", O_RDONLY);
    for (int step = 0; step < trace->steps; step++) {
        unsigned char code[LONGEST_INSTRUCTION];
        long len = pread(memory, code, sizeof code, (long)trace->addresses[step]);
        printf("%p ", trace->addresses[step]);
        for (int i = 0; i < len; i++) {
            printf("%02x", code[i]);
        }
        printf("\n");
    }
}
