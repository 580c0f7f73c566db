// Asks for the reason of a failed dlopen only much later.
#include "common.h"
#include <dlfcn.h>

int main(void) {
    dlopen("/nonexistent.so", RTLD_NOW);
    say_ready();
    wait_for_end_of_input();
    puts(dlerror() ? "error kept" : "error lost");
}
