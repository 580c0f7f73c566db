// The only thread waits with values in the vector and mask registers that the C library's string functions use.
#include "common.h"

int main(void) {
    static unsigned char before[64], low[64], high[64];
    unsigned mask = 0x5a5a;
    char byte;
    long number = 0;
    memset(before, 7, sizeof before);
    say_ready();
    __asm__ volatile(
        "vmovdqu64 %[before], %%zmm0\n"
        "vmovdqu64 %[before], %%zmm16\n"
        "kmovw %[mask], %%k1\n"
        "syscall\n"
        "vmovdqu64 %%zmm0, %[low]\n"
        "vmovdqu64 %%zmm16, %[high]\n"
        "kmovw %%k1, %[mask]\n"
        : [low] "=m"(low), [high] "=m"(high), [mask] "+r"(mask), "+a"(number)
        : [before] "m"(before), "D"(0), "S"(&byte), "d"(1)
        : "rcx", "r11", "xmm0", "memory");
    int is_kept = !memcmp(low, before, sizeof before) && !memcmp(high, before, sizeof before) && mask == 0x5a5a;
    puts(is_kept ? "kept" : "changed");
}
