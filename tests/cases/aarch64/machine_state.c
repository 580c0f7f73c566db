// Every register that a call may keep, the flags and all of the SVE state pass through a hook both ways. Some calls are
// ordinary, and the slow ones are kept with a description, for which the agent makes system calls.
// builds: default
// flags: -march=armv8.2-a+sve
// hook: plain described
// options: --describe 'described: {arg0:str} {arg7:i64} {arg8:i64}'
// calls: plain=2000 described=2000
// expect: set(descriptions("described")) == {"<unreadable 0x1000> 4103 77"}
#include <stdio.h>
#include <string.h>

#include "functions.h"

// The longest vectors have 256 bytes.
struct State {
    long general[16], x18, flags;
    char vectors[34 * 256] __attribute__((aligned(16)));
};
void through(const struct State *before, struct State *after, void (*function)(void));
void plain(void), described(void);

#define EACH(operation, base)                                                                                       \
    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"                \
    operation " z\\n, [x22, #\\n, mul vl]\n .endr\n addvl x22, x22, #16\n addvl x22, x22, #16\n"                    \
    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" operation " p\\n, [x22, #\\n, mul vl]\n"                       \
    operation " x\\n, [" base ", #8 * \\n]\n .endr\n" operation " x18, [" base ", #128]\n"

asm(".pushsection .text\n"
    FUNCTION(plain) "nop\n ret\n" END(plain)
    FUNCTION(described) "nop\n ret\n" END(described)
    FUNCTION(through)
    "sub sp, sp, #128\n .cfi_def_cfa_offset 128\n stp x29, x30, [sp, #16]\n .cfi_offset x30, -104\n"
    "stp x19, x20, [sp, #32]\n stp x21, x22, [sp, #48]\n"
    "stp d8, d9, [sp, #64]\n stp d10, d11, [sp, #80]\n stp d12, d13, [sp, #96]\n stp d14, d15, [sp, #112]\n"
    "mov x19, x0\n mov x20, x1\n mov x21, x2\n mov x3, #77\n str x3, [sp]\n ldr x3, [x19, #136]\n msr nzcv, x3\n"
    "add x22, x19, #144\n" EACH("ldr", "x19")
    "blr x21\n"
    "add x22, x20, #144\n" EACH("str", "x20")
    "mrs x3, nzcv\n str x3, [x20, #136]\n"
    "ldp d8, d9, [sp, #64]\n ldp d10, d11, [sp, #80]\n ldp d12, d13, [sp, #96]\n ldp d14, d15, [sp, #112]\n"
    "ldp x19, x20, [sp, #32]\n ldp x21, x22, [sp, #48]\n ldp x29, x30, [sp, #16]\n add sp, sp, #128\n ret\n"
    END(through)
    ".popsection");

int main(void) {
    static struct State before, after;
    long vector_bytes, changed = 0;
    asm("rdvl %0, #1" : "=r"(vector_bytes));
    for (long round = 0; round < 4000; round++) {
        for (int n = 0; n < 16; n++) before.general[n] = 0x1000 + n;
        for (long n = 0; n < 34 * vector_bytes; n++) before.vectors[n] = n * 7 + round;
        before.x18 = round;
        before.flags = (round / 2 & 15) << 28;
        through(&before, &after, round % 2 ? plain : described);
        changed += memcmp(&before, &after, sizeof before) != 0;
    }
    printf("%ld\n", changed);
}
