// Fiber stacks are carved from the thread's own, each above a guard page. Neither the copy of a worst call's stack nor
// a description may touch a guard.
// hook: work label
// options: --describe 'label: {arg0:str}'
// builds: default O0
// calls: work=1 label=3
// expect: sum('"on the stack"' in text for text in descriptions("label")) == 2
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { PAGE = 4096, STACK = 16 * PAGE };

__attribute__((noipa)) int work(int n) { return usleep(1000) + n; }

__attribute__((noipa)) int label(const char *text) { return usleep(1000) + (text != 0); }

static void run_fiber(void) { printf("%d\n", work(1)); }

int main(void) {
    _Alignas(PAGE) char stacks[2][PAGE + STACK];
    char text[] = "on the stack";
    static ucontext_t home, fiber;

    label(text);
    for (int n = 0; n < 2; n++) {
        mprotect(stacks[n], PAGE, PROT_NONE);
    }
    label(stacks[1]);
    label(text);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stacks[0] + PAGE, .ss_size = STACK};
    fiber.uc_link = &home;
    makecontext(&fiber, run_fiber, 0);
    swapcontext(&home, &fiber);
    for (int n = 0; n < 2; n++) {
        mprotect(stacks[n], PAGE, PROT_READ | PROT_WRITE);
    }
}
