// The only thread runs on a fiber with a kilobyte of stack, just above other data.
#include "common.h"
#include <ucontext.h>

enum { NEIGHBOUR = 100000, STACK = 1024 };

static void sleep_on(void) {
    while (!is_over) {
        usleep(1000);
    }
}

int main(void) {
    // Binding a symbol takes more stack than the fiber has.
    usleep(1);
    char *block = memset(malloc(NEIGHBOUR + STACK), 7, NEIGHBOUR);
    static ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = block + NEIGHBOUR, .ss_size = STACK};
    fiber.uc_link = &home;
    makecontext(&fiber, sleep_on, 0);
    say_ready();
    swapcontext(&home, &fiber);
    int changed = 0;
    for (int index = 0; index < NEIGHBOUR; index++) {
        changed += block[index] != 7;
    }
    printf("changed %d\n", changed);
}
