// First instructions that cannot simply be copied elsewhere.
// builds: default
// hook: by_page by_address by_literal by_vector if_zero if_bit jumps loops loops_always adds_atomically padded signs
// calls: by_page=100 by_address=100 by_literal=100 by_vector=100 if_zero=100 if_bit=100 jumps=100 loops=100
// calls: loops_always=100 adds_atomically=100 padded=100 signs=100
#include <stdio.h>

#include "functions.h"

long global = 11;
long by_page(void), by_address(void), by_literal(void), if_zero(long), if_bit(long), jumps(void), loops(long, long),
    loops_always(long, long), adds_atomically(long *), padded(long), signs(long);
double by_vector(void);

asm(".pushsection .text\n"
    FUNCTION(by_page) "adrp x0, global\n ldr x0, [x0, :lo12:global]\n nop\n ret\n" END(by_page)
    FUNCTION(by_address) "adr x0, 1f\n ldr x0, [x0]\n ret\n" END(by_address)
    FUNCTION(by_literal) "ldr x0, 1f\n add x0, x0, #1\n ret\n" END(by_literal)
    FUNCTION(by_vector) "ldr d0, 2f\n fadd d0, d0, d0\n ret\n" END(by_vector)
    ".p2align 3\n 1: .quad 0x123456789\n 2: .double 1.25\n"
    FUNCTION(if_zero) "cbz x0, 1f\n add x0, x0, #5\n ret\n 1: mov x0, #7\n ret\n" END(if_zero)
    FUNCTION(if_bit) "tbnz x0, #1, 1f\n add x0, x0, #9\n ret\n 1: mov x0, #3\n ret\n" END(if_bit)
    FUNCTION(jumps) "b 1f\n" END(jumps)
    "1: mov x0, #13\n ret\n"
    FUNCTION(loops) "1: add x1, x1, x0\n subs x0, x0, #1\n b.gt 1b\n mov x0, x1\n ret\n" END(loops)
    FUNCTION(loops_always) "1: cbz x0, 2f\n add x1, x1, x0\n sub x0, x0, #1\n b 1b\n 2: mov x0, x1\n ret\n" END(loops_always)
    FUNCTION(adds_atomically) "1: ldaxr x1, [x0]\n add x1, x1, #1\n stlxr w2, x1, [x0]\n cbnz w2, 1b\n mov x0, x1\n ret\n"
    END(adds_atomically)
    FUNCTION(padded) "hint #34\n add x0, x0, #1\n add x0, x0, #2\n ret\n" END(padded)
    FUNCTION(signs) "hint #25\n .cfi_negate_ra_state\n add x0, x0, #4\n add x0, x0, x0\n hint #29\n .cfi_negate_ra_state\n ret\n"
    END(signs)
    ".popsection");

int main(void) {
    long sum = 0, count = 0;
    for (long n = 0; n < 100; n++) {
        sum += by_page() + by_address() + by_literal() + (long)(4 * by_vector()) + if_zero(n % 2) + if_bit(n) + jumps();
        sum += loops(n, 1) + loops_always(n, 2) + adds_atomically(&count) + padded(n) + signs(n);
    }
    printf("%ld\n", sum);
}
