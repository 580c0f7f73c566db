// random_calls SEED: a seeded tangle of calls, tail calls, big frames and jumps. It prints each function's calls.
//
// It also counts the entries and returns that left the stack below the red zone untouched, and writes that to the file
// `untouched`. The agent's hand-written path stays within the red zone, and its plain path never does.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define PAINT 0x5a5a5a5a5a5a5a5a
#define PAINTED_WORDS 64
// Room for the red zone, a function's own frame, and the return addresses between.
#define GAP_WORDS 32

typedef long Function(long id, const char *text, int depth);
static Function *const functions[6];
static unsigned long state;
static long calls[6];
static long next_id;
static jmp_buf top;
static char *heap_text;
static volatile long *painted;
static long untouched_entries;
static long untouched_returns;
static long returns;

INLINE unsigned roll(unsigned sides) {
    state = state * 6364136223846793005ul + 1442695040888963407ul;
    return state / 8589934592 % sides;
}

INLINE void paint_below_red_zone(void) {
    long *stack_pointer;
    __asm__ volatile("mov %%rsp, %0" : "=r"(stack_pointer));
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
    paint_below_red_zone();
    long result = functions[roll(6)](next_id++, text, depth - 1);
    untouched_returns += is_paint_whole();
    returns++;
    return result + 1;
}

INLINE long work(int index, int depth) {
    untouched_entries += is_paint_whole();
    long sum = calls[index]++;
    for (unsigned n = depth > 0 ? roll(3) : 0; n; n--) {
        sum += descend(depth);
    }
    if (!roll(60)) {
        longjmp(top, 1);
    }
    paint_below_red_zone();
    return roll(4) ? sum : functions[roll(6)](next_id++, "tail", depth - 1);
}

#define DEFINE(index)                                                            \
    __attribute__((noipa)) long f##index(long id, const char *text, int depth) { \
        return work(index, depth);                                               \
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
    setjmp(top);
    while (next_id < 60000) {
        descend(3);
    }
    for (int i = 0; i < 6; i++) {
        printf("%ld\n", calls[i]);
    }
    FILE *shares = fopen("untouched", "w");
    fprintf(shares, "%f %f\n", (double)untouched_entries / next_id, (double)untouched_returns / returns);
    return fclose(shares);
}
