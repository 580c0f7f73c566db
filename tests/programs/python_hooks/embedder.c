// Loads libpython late, and starts and ends its interpreter twice.
#include <dlfcn.h>

int main(int count, char **arguments) {
    void *python = dlopen(arguments[count - 1], RTLD_NOW | RTLD_GLOBAL);
    void (*initialize)(void) = dlsym(python, "Py_Initialize");
    int (*run)(const char *) = dlsym(python, "PyRun_SimpleString");
    int (*finalize)(void) = dlsym(python, "Py_FinalizeEx");
    for (int life = 0; life < 2; life++) {
        initialize();
        if (run("def handle(n): return n\nprint(sum(map(handle, range(10))))") || finalize()) {
            return 1;
        }
    }
}
