// Sleeps in the kind of frame that its argument names.
#include <pthread.h>
#include <string.h>
#include <time.h>

#define KEPT __attribute__((noinline, noclone, used))

static const struct timespec minute = {60, 0};
static volatile int length = 4096;

// Each function uses its locals after the sleep, so that its frame stays.
KEPT int large(void) {
    volatile char locals[100000];
    locals[0] = nanosleep(&minute, NULL);
    return locals[0];
}

KEPT int realigned(void) {
    _Alignas(64) volatile char locals[64];
    locals[0] = nanosleep(&minute, NULL);
    return locals[0];
}

KEPT int realigned_variable(void) {
    _Alignas(64) volatile char locals[64];
    volatile char more[length];
    locals[0] = more[0] = nanosleep(&minute, NULL);
    return locals[0] + more[0];
}

KEPT int variable(int sleeps) {
    volatile char locals[sleeps ? length : 16];
    locals[0] = sleeps ? nanosleep(&minute, NULL) : 0;
    return locals[0];
}

static int (*volatile through_pointer)(int) = variable;

// These two leave frames that a later call of `variable` has among its locals.
KEPT int deeper_direct(void) {
    volatile char locals[512];
    locals[0] = variable(0);
    return locals[0];
}

KEPT int deeper_indirect(void) {
    volatile char locals[512];
    locals[0] = through_pointer(0);
    return locals[0];
}

KEPT void *in_thread(void *unused) { return (char *)unused + through_pointer(1) + 1; }

// Like generated code, it has no unwind information.
int without_rules(int sleeps, int (*callee)(int));
__asm__(".pushsection .text\n"
        "without_rules: push %rax; call *%rsi; pop %rcx; ret\n"
        ".popsection");

int main(int count, char **arguments) {
    const char *scenario = arguments[count - 1];
    volatile int result = 0;
    pthread_t thread;
    if (!strcmp(scenario, "large")) {
        result = large();
    } else if (!strcmp(scenario, "realigned")) {
        result = realigned();
    } else if (!strcmp(scenario, "realigned_variable")) {
        result = realigned_variable();
    } else if (!strcmp(scenario, "direct")) {
        result = variable(1);
    } else if (!strcmp(scenario, "indirect")) {
        result = through_pointer(1);
    } else if (!strcmp(scenario, "thread")) {
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(scenario, "stale_direct")) {
        result = deeper_direct();
        result = variable(1);
    } else if (!strcmp(scenario, "stale_indirect")) {
        result = deeper_indirect();
        result = through_pointer(1);
    } else if (!strcmp(scenario, "unknown_caller")) {
        result = without_rules(1, variable);
    }
    return result;
}
