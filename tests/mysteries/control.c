// Nothing is planted here: every request does the same.
#include "server.h"

__attribute__((noinline)) long handle(const char *path) { return usual_work(path) + 1; }

int main(void) { return serve(); }
