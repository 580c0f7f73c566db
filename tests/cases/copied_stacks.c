// Coroutines that copy their stacks, as greenlets do, have calls open at the very same address.
// hook: step
// options: --describe 'step: {arg0:i32}'
// calls: step=2
// untimed: step
// expect: all(call["description"] == "0" or call["cost"] < 200e6 for call in function("step")["worst"])
// expect: all(call["description"] == "1" or call["cost"] > 200e6 for call in function("step")["worst"])
// not-with: asan clang
#include <stdio.h>
#include <unistd.h>

static void *scheduler[5];
static void *suspended[2][5];
static char saved[2][4096];
static volatile int stage;
static volatile int current;
static char *volatile base;

#define COPY(to, from)             \
    for (int i = 0; i < 4096; i++) \
    ((volatile char *)(to))[i] = ((volatile char *)(from))[i]

__attribute__((noipa)) static void jump(void **to) {
    __builtin_longjmp(to, 1);
}

__attribute__((noipa)) int step(int id) {
    if (__builtin_setjmp(suspended[id])) {
        return current + 10;
    }
    COPY(saved[id], base - 4096);
    jump(scheduler);
    return 0;
}

__attribute__((noipa)) static void coroutine(int id) {
    printf("%d\n", step(id));
    jump(scheduler);
}

__attribute__((noipa)) static void restore(void) {
    COPY(base - 4096, saved[current]);
    jump(suspended[current]);
}

__attribute__((noipa)) static void resume(void) {
    volatile char room[8192];
    room[0] = 0;
    restore();
    room[1] = 0;
}

__attribute__((noipa)) static void start(int id) {
    base = __builtin_frame_address(0);
    coroutine(id);
    stage = 9;
}

int main(void) {
    __builtin_setjmp(scheduler);
    current = stage % 2;
    if (stage == 1) {
        usleep(200000);
    }
    if (stage++ < 2) {
        start(current);
    } else if (stage <= 4) {
        resume();
    }
}
