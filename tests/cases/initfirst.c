// A library asks to be initialised first, as libpthread does before glibc 2.34.
// library: -DLIBRARY -Wl,-z,initfirst
// link: -L. -lcase
// hook: warm_up
// builds: default O0
// calls: warm_up=1000
#include <stdio.h>
#include <string.h>

#ifdef LIBRARY
int entries_of_ours;

__attribute__((noipa)) int warm_up(int n) { return n * 3 + 1; }

__attribute__((constructor)) static void start(int count, char **arguments, char **environment) {
    for (; *environment; environment++) {
        entries_of_ours += !strncmp(*environment, "SLOWCALL_AGENT=", 15);
    }
    for (int n = 0; n < 999; n++) {
        warm_up(n);
    }
}
#else
extern int entries_of_ours;
int warm_up(int);

int main(void) { printf("%d %d\n", warm_up(1), entries_of_ours); }
#endif
