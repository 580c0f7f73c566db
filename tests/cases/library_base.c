// A library whose first segment is not at address zero, as prelinking and lld's --image-base leave it.
// library: -DLIBRARY -Wl,-Ttext-segment=0x10000000
// link: -L. -lcase
// hook: work called_back
// builds: default
// calls: work=10 called_back=10
#include <stdio.h>

#ifdef LIBRARY
__attribute__((noipa)) int work(int (*callback)(int), int n) { return callback(n) * 3 + 1; }
#else
int work(int (*)(int), int);

__attribute__((noipa)) int called_back(int n) { return n * 5 + 2; }

int main(void) {
    int sum = 0;
    for (int n = 0; n < 10; n++) {
        sum += work(called_back, n);
    }
    printf("%d\n", sum);
}
#endif
