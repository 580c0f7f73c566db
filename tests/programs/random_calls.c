// random_calls SEED: a seeded tangle of calls, tail calls, big frames and jumps. It prints each function's calls.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef long Function(long id, const char *text, int depth);
static Function *const functions[6];
static unsigned long state;
static long calls[6], next_id;
static jmp_buf top;
static char *heap_text;

static unsigned roll(unsigned sides) { return (state = state * 6364136223846793005ul + 1442695040888963407ul) / 8589934592 % sides; }

__attribute__((noipa)) static long descend(int depth) {
    char frame[roll(8) ? 48 : 20000];
    char *text = roll(2) ? frame + roll(8) : heap_text + 4096 - roll(48);
    unsigned len = roll(36);
    for (unsigned i = 0; i < len; i++) text[i] = 'a' + roll(26);
    text[len] = 0;
    return functions[roll(6)](next_id++, text, depth - 1) + 1;
}

#define DEFINE(index) \
    __attribute__((noipa)) long f##index(long id, const char *text, int depth) { \
        long sum = calls[index]++; \
        for (unsigned n = depth > 0 ? roll(3) : 0; n; n--) sum += descend(depth); \
        if (!roll(60)) longjmp(top, 1); \
        return roll(4) ? sum : functions[roll(6)](next_id++, "tail", depth - 1); \
    }
DEFINE(0) DEFINE(1) DEFINE(2) DEFINE(3) DEFINE(4) DEFINE(5)
static Function *const functions[6] = {f0, f1, f2, f3, f4, f5};

int main(int argc, char **argv) {
    state = atol(argv[1]);
    heap_text = aligned_alloc(4096, 8192);
    setjmp(top);
    while (next_id < 60000) descend(3);
    for (int i = 0; i < 6; i++) printf("%ld\n", calls[i]);
}
