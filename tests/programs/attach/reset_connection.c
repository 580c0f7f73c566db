// Its peer resets a connection in the middle of a transfer. usage: reset_connection write|recv
#include <errno.h>
#include <netinet/in.h>

#include "common.h"

static int peer;

static void *reset_at_end_of_input(void *unused) {
    wait_for_end_of_input();
    setsockopt(peer, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(peer);
    return 0;
}

int main(int count, char **arguments) {
    static char bytes[64 << 20];
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    bind(listener, (void *)&address, len);
    listen(listener, 1);
    getsockname(listener, (void *)&address, &len);
    int own = socket(AF_INET, SOCK_STREAM, 0);
    connect(own, (void *)&address, len);
    peer = accept(listener, 0, 0);
    write(peer, "hello", 5);

    pthread_t thread;
    pthread_create(&thread, 0, reset_at_end_of_input, 0);
    say_ready();
    long moved;
    do {
        moved = strcmp(arguments[1], "recv") ? write(own, bytes, sizeof bytes) : recv(own, bytes, 100, MSG_WAITALL);
    } while (moved > 0);
    puts(moved < 0 && errno == ECONNRESET ? "reset" : "not reset");
}
