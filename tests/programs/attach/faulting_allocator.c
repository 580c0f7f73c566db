// Its allocator faults for as long as the program waits.
#include "common.h"

void *__libc_malloc(size_t);

static volatile int sound, *volatile touched = &sound;

void *malloc(size_t size) {
    *touched = 1;
    return __libc_malloc(size);
}

int main(void) {
    touched = 0;
    say_ready();
    wait_for_end_of_input();
    touched = &sound;
    puts("ended");
}
