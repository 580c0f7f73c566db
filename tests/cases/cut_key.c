// One route is one group, however many digits its number has and wherever the key is cut.
// builds: default
// hook: get get_sized
// options: --by 'get: {arg0:str|digits}' --by 'get_sized: {arg0:str(arg1)|digits}' --max-string 16
// expect: [(group["key"], group["calls"]) for group in function("get")["groups"]] == [('"/item/?/details/"...', 40)]
// expect: [(group["key"], group["calls"]) for group in function("get_sized")["groups"]] == [('"/item/?"', 40)]
#include <stdio.h>

volatile int sink;

__attribute__((noipa)) void get(const char *url) {
    sink += url[0];
}

__attribute__((noipa)) void get_sized(const char *url, int length) {
    sink += url[length];
}

int main(void) {
    char url[99];
    for (int digits = 1; digits <= 40; digits++) {
        sprintf(url, "/item/%0*d/details/page", digits, 7);
        get(url);
        get_sized(url, 6 + digits);
    }
}
