// usage: echo CLIENTS. An event loop that does nothing but its system calls. Prints the nanoseconds for a request.
// Each connection has requests waiting, so that the loop never sleeps and no other thread disturbs it.
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { MOST_CLIENTS = 50, WAITING = 100, REQUESTS = 200000, SIZE = 16 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **arguments) {
    int clients = atoi(arguments[count - 1]), set = epoll_create1(0), ends[MOST_CLIENTS][2];
    static char bytes[WAITING * SIZE];
    for (int client = 0; client < clients; client++) {
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends[client]);
        epoll_ctl(set, EPOLL_CTL_ADD, ends[client][0], &(struct epoll_event){EPOLLIN, {.fd = ends[client][0]}});
    }
    double spent = 0;
    for (int served = 0; served < REQUESTS; served += clients * WAITING) {
        for (int client = 0; client < clients; client++) {
            if (write(ends[client][1], bytes, sizeof bytes) < 0) return 1;
        }
        double start = now();
        for (int round = 0; round < WAITING; round++) {
            struct epoll_event events[MOST_CLIENTS];
            int ready = epoll_wait(set, events, MOST_CLIENTS, -1);
            for (int index = 0; index < ready; index++) {
                if (read(events[index].data.fd, bytes, SIZE) < 0 || write(events[index].data.fd, bytes, SIZE) < 0) return 1;
            }
        }
        spent += now() - start;
        for (int client = 0; client < clients; client++) {
            if (read(ends[client][1], bytes, sizeof bytes) < 0) return 1;
        }
    }
    printf("%f\n", spent / REQUESTS);
}
