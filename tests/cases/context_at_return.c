// A callee's worst call names its callers that are described at their return, though they are no worst calls themselves.
// builds: default
// hook: serve handle step
// options: --keep 1 --describe-after 'serve: {arg0:str}' --describe-after 'handle: {[arg0+8]:str}'
// options: --by 'handle: {[arg0+8]:str|digits}'
// expect: worst("step")["context"] == ['"client"', '"request 50"']
#include <stdio.h>
#include <unistd.h>

struct request {
    long id;
    char *text;
};

__attribute__((noipa)) int step(int delay) {
    return (delay ? usleep(delay) : 0) + 1;
}

__attribute__((noipa)) int handle(struct request *request) {
    if (request->id == 0) {
        usleep(400000);
    }
    return step(request->id == 50 ? 150000 : 0) + 1;
}

__attribute__((noipa)) int serve(const char *client, long id) {
    char text[32];
    sprintf(text, "request %ld", id);
    return handle(&(struct request){id, text}) + 1;
}

int main(void) {
    for (long id = 0; id < 100; id++) {
        serve("client", id);
    }
}
