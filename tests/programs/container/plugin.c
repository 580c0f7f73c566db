// A library that the service loads on request.
#include <unistd.h>

__attribute__((noipa)) static int render(const char *page) {
    return usleep(80000) + page[0];  // PLUGIN
}

int run_plugin(void) {
    return render("home") != 0;
}
