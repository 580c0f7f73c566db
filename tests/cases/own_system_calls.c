// A program that unmaps memory with an instruction of its own, which no wrapper in the C library can see.
// hook: take
// not-with: aarch64
// options: --describe 'take: {arg0:str}'
// calls: take=3
// expect: sum("unreadable" in text for text in descriptions("take")) == 1
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

__attribute__((noipa)) long take(const char *text) {
    return 1000 + (text != 0);
}

int main(void) {
    char *text = strcpy(mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), "here");
    long sum = take(text) + take(text);
    long number = SYS_munmap;
    asm volatile("syscall" : "+a"(number) : "D"(text), "S"(4096L) : "rcx", "r11", "memory");
    printf("%ld\n", sum + take(text));
}
