// The faulting instruction is the displaced one, and the signal handler throws.
// flags: -fnon-call-exceptions
// not-with: llvm-unwinder
// hook: load store
// calls: load=2 store=2
// expect: [function(name)["unwound"] for name in ["load", "store"]] == [1, 1]
#include <csignal>
#include <cstdio>
#include <initializer_list>

__attribute__((noipa)) long load(long *from) { return *from * 3 + 1; }

__attribute__((noipa)) long store(long *to) { return *to = 0; }

int main() {
    struct sigaction action = {};
    action.sa_handler = [](int signal) { throw signal; };
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, nullptr);
    long good = 1;
    for (long *pointer : {&good, (long *)nullptr}) {
        for (auto function : {load, store}) {
            try {
                printf("%ld\n", function(pointer));
            } catch (int signal) {
                printf("caught %d\n", signal);
            }
        }
    }
}
