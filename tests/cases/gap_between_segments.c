// The program has a segment above all its libraries and the vDSO, which so lie within its span. An old loader's own
// segments are 2 MiB apart, and the kernel sometimes puts the vDSO between those.
// flags: -no-pie -Wl,--section-start=.far=0x7ffbff700000,--hash-style=both
// hook: qsort@libc
// builds: default
// calls: qsort=100
// expect: worst("qsort")["stack"][0]["function"] == "main"
#include <stdio.h>
#include <stdlib.h>

__attribute__((section(".far"), used)) static char far = 1;

static int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

int main(void) {
    int numbers[] = {3, 1, 2};
    for (int round = 0; round < 100; round++) qsort(numbers, 3, sizeof *numbers, compare);
    printf("%d\n", numbers[0]);
}
