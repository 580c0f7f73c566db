// A tiny JIT. `handle` calls generated code, which calls `work`. The first argument says what is odd about the code or
// its perf map, and the second is the name in the map.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

typedef void Generated(void (*)(void));

// push %rbp; mov %rsp, %rbp; call *%rdi; leave; ret
static const unsigned char FRAMED[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0xc9, 0xc3};
// sub $8, %rsp; call *%rdi; add $8, %rsp; ret
static const unsigned char FRAMELESS[] = {0x48, 0x83, 0xec, 8, 0xff, 0xd7, 0x48, 0x83, 0xc4, 8, 0xc3};
// push %rbx; call *%rdi; mov $8, %eax; add %rax, %rsp; ret
static const unsigned char OBSCURE[] = {0x53, 0xff, 0xd7, 0xb8, 8, 0, 0, 0, 0x48, 0x01, 0xc4, 0xc3};

static const char *mode;
static char path[64];
static char alias[80];
static void *code;

static int is(const char *name) { return strcmp(mode, name) == 0; }

static void work(void) { nanosleep(&(struct timespec){.tv_nsec = 150000000}, NULL); }

__attribute__((noinline)) void handle(void) {
    ((Generated *)code)(work);
    __asm__ volatile("");
}

static void add_entry(const char *file, const char *name) {
    FILE *map = fopen(file, "a");
    if (is("huge")) {
        ftruncate(fileno(map), 1L << 36);
        fputs("\n", map);
    }
    fprintf(map, "%lx 10 %s%s", (unsigned long)code, name, is("half") ? "" : "\n");
    fclose(map);
}

int main(int count, char **arguments) {
    mode = arguments[1];
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (is("frameless")) {
        memcpy(code, FRAMELESS, sizeof FRAMELESS);
    } else if (is("obscure")) {
        memcpy(code, OBSCURE, sizeof OBSCURE);
    } else {
        memcpy(code, FRAMED, sizeof FRAMED);
    }

    if (is("jailed")) {
        // Its /tmp is two links away, and both are absolute.
        mkdir("jail", 0755);
        chroot("jail");
        mkdir("/scratch", 0755);
        symlink("/scratch", "/temporary");
        symlink("/temporary", "/tmp");
    }
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    unlink(path);
    if (is("fifo")) {
        mkfifo(path, 0600);
    } else if (is("link")) {
        add_entry("linked.map", "first");
        symlink(realpath("linked.map", NULL), path);
    } else {
        add_entry(path, count > 2 ? arguments[2] : "first");
    }
    if (is("stale")) {
        struct timespec earlier = {.tv_sec = time(NULL) - 60};
        utimensat(AT_FDCWD, path, (struct timespec[]){earlier, earlier}, 0);
    } else if (is("foreign")) {
        chown(path, 54321, 54321);
    } else if (is("alias")) {
        link(path, strcat(strcpy(alias, path), ".alias"));
    }

    handle();
    if (is("replaced")) {
        add_entry(path, "second");
        handle();
    }
    unlink(path);
    unlink(alias);
}
