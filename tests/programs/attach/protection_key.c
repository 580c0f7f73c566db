// The only thread has denied itself the pages of a protection key.
#include "common.h"
#include <sys/mman.h>

int main(void) {
    int key = pkey_alloc(0, PKEY_DISABLE_WRITE);
    say_ready();
    wait_for_end_of_input();
    puts(key > 0 && pkey_get(key) == PKEY_DISABLE_WRITE ? "kept" : "lost");
}
