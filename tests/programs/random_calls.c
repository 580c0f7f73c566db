// random_calls SEED: a seeded tangle of calls, tail calls, big frames and jumps. It prints each function's calls.
//
// It also writes to the file `untouched` the shares of each function's entries and returns that left the stack below
// the red zone untouched. The agent's hand-written path stays within the red zone, and its plain path never does.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define PAINT 0x5a5a5a5a5a5a5a5a
#define PAINTED_WORDS 64
// Room for the red zone, a function's own frame, and the return addresses between.
#define GAP_WORDS 32

typedef long Function(long id, const char *text, int depth, const char *kind);
static Function *const functions[6];
static unsigned long state;
static long calls[6];
static long next_id;
static jmp_buf top;
static char *heap_text;
static volatile long *painted;
static long untouched_entries[6];
static long untouched_returns[6];
static long returns[6];
// They differ in length, or only in their first or last word.
static const char KINDS[][32] = {
    "", "read", "read all", "read all the orders", "read all the offers", "keep all the orders",
};
static char (*heap_kinds)[32];

INLINE unsigned roll(unsigned sides) {
    state = state * 6364136223846793005ul + 1442695040888963407ul;
    return state / 8589934592 % sides;
}

INLINE void paint_below_red_zone(void) {
    long *stack_pointer;
#ifdef __aarch64__
    __asm__ volatile("mov %0, sp" : "=r"(stack_pointer));
#else
    __asm__ volatile("mov %%rsp, %0" : "=r"(stack_pointer));
#endif
    painted = stack_pointer - GAP_WORDS - PAINTED_WORDS;
    for (int i = 0; i < PAINTED_WORDS; i++) {
        painted[i] = PAINT;
    }
}

INLINE int is_paint_whole(void) {
    for (int i = 0; i < PAINTED_WORDS; i++) {
        if (painted[i] != PAINT) {
            return 0;
        }
    }
    return 1;
}

__attribute__((noipa)) static long descend(int depth) {
    char frame[roll(8) ? 48 : 20000];
    char *text = roll(2) ? frame + roll(8) : heap_text + 4096 - roll(48);
    unsigned len = roll(36);
    for (unsigned i = 0; i < len; i++) {
        text[i] = 'a' + roll(26);
    }
    text[len] = 0;
    unsigned callee = roll(6);
    const char *kind = heap_kinds[roll(6)];
    paint_below_red_zone();
    long result = functions[callee](next_id++, text, depth - 1, kind);
    untouched_returns[callee] += is_paint_whole();
    returns[callee]++;
    return result + 1;
}

INLINE long work(int index, int depth, const char *kind) {
    untouched_entries[index] += is_paint_whole();
    long sum = calls[index]++;
    for (unsigned n = depth > 0 ? roll(3) : 0; n; n--) {
        sum += descend(depth);
    }
    if (!roll(60)) {
        longjmp(top, 1);
    }
    paint_below_red_zone();
    return roll(4) ? sum : functions[roll(6)](next_id++, "tail", depth - 1, kind);
}

#define DEFINE(index)                                                                              \
    __attribute__((noipa)) long f##index(long id, const char *text, int depth, const char *kind) { \
        return work(index, depth, kind);                                                           \
    }
DEFINE(0)
DEFINE(1)
DEFINE(2)
DEFINE(3)
DEFINE(4)
DEFINE(5)
static Function *const functions[6] = {f0, f1, f2, f3, f4, f5};

int main(int argc, char **argv) {
    state = atol(argv[1]);
    heap_text = aligned_alloc(4096, 8192);
    heap_kinds = memcpy(malloc(sizeof KINDS), KINDS, sizeof KINDS);
    setjmp(top);
    while (next_id < 60000) {
        descend(3);
    }
    FILE *shares = fopen("untouched", "w");
    for (int i = 0; i < 6; i++) {
        printf("%ld\n", calls[i]);
        fprintf(shares, "%f %f\n", (double)untouched_entries[i] / calls[i], (double)untouched_returns[i] / returns[i]);
    }
    return fclose(shares);
}
