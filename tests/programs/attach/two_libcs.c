// Has a second C library in another namespace, and loads a library on a new thread at the end.
#include "common.h"
#include <dlfcn.h>

static void *load(void *unused) {
    puts(dlopen("libm.so.6", RTLD_NOW) ? "loaded" : "failed");
    return 0;
}

int main(void) {
    dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW);
    say_ready();
    wait_for_end_of_input();
    pthread_t thread;
    pthread_create(&thread, 0, load, 0);
    pthread_join(thread, 0);
}
