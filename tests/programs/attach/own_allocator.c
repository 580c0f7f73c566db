// The program has its own malloc, and its only thread is nearly always inside that, with a lock held.
#include "common.h"

static _Alignas(16) char heap[16 << 20];
static size_t used;
static volatile int is_locked;

static __attribute__((noipa)) void *take(size_t size) {
    if (is_locked) {
        abort();
    }
    is_locked = 1;
    for (volatile int chore = 0; chore < 20000; chore++) {
    }
    void *block = heap + used;
    used += (size + 15) & -16;
    is_locked = 0;
    return block;
}

__attribute__((noipa)) void *malloc(size_t size) {
    return take(size);
}

void *calloc(size_t count, size_t size) {
    return take(count * size);
}

void *realloc(void *old, size_t size) {
    void *block = take(size);
    return old ? memmove(block, old, size) : block;
}

void free(void *block) {
}

int main(void) {
    void *(*volatile allocate)(size_t) = malloc;
    say_ready();
    while (!is_over) {
        allocate(0);
    }
    puts("ended");
}
