/* Preloaded into the binary, this stands between it and the folder DISK_ROOT.
 *
 * It keeps what a power cut would leave, in DISK_STATE: INODE.bytes is a file as it was at its last sync,
 * and INODE.names is a folder's entries at its last sync. Whatever is there at the start counts as synced.
 * The process is killed just before its sync number DISK_CUT_AT, if that is set.
 *
 * A fault lasts while DISK_STATE has a file of its name. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *root;
static int state = -1;
static int syncs_left;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int has(const char *fault) { return faccessat(state, fault, F_OK, 0) == 0; }

static int is_watched(int file, char path[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return root && strncmp(path, root, strlen(root)) == 0;
}

/* A second name keeps the file's inode from being given to another. */
static void pin(int folder, const char *name, ino_t inode) {
    char pin_name[32];
    snprintf(pin_name, sizeof pin_name, "%lu.pin", (unsigned long)inode);
    linkat(folder, name, state, pin_name, 0);
}

static void keep(const char *path) {
    struct stat status;
    int source = open(path, O_RDONLY);
    if (source < 0 || fstat(source, &status) != 0) return;
    int draft = openat(state, "draft", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (S_ISDIR(status.st_mode)) {
        DIR *folder = fdopendir(dup(source));
        for (struct dirent *entry; (entry = readdir(folder));) {
            if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
            pin(source, entry->d_name, entry->d_ino);
            const char *kind = entry->d_type == DT_DIR ? "names" : "bytes";
            dprintf(draft, "%lu.%s %s\n", (unsigned long)entry->d_ino, kind, entry->d_name);
        }
        closedir(folder);
    } else {
        pin(AT_FDCWD, path, status.st_ino);
        while (sendfile(draft, source, NULL, 1 << 30) > 0) {}
    }
    close(draft);
    close(source);
    char name[32];
    snprintf(name, sizeof name, "%lu.%s", (unsigned long)status.st_ino, S_ISDIR(status.st_mode) ? "names" : "bytes");
    if (renameat(state, "draft", state, name) != 0) abort();
}

static int keep_entry(const char *path, const struct stat *status, int kind) {
    keep(path);
    return 0;
}

__attribute__((constructor)) static void start(void) {
    state = open(getenv("DISK_STATE"), O_RDONLY | O_CLOEXEC);
    root = getenv("DISK_ROOT");
    syncs_left = getenv("DISK_CUT_AT") ? atoi(getenv("DISK_CUT_AT")) : -1;
    ftw(root, keep_entry, 8);
}

int fsync(int file) {
    char path[PATH_MAX];
    if (!is_watched(file, path)) return syscall(SYS_fsync, file);
    while (has("stalled")) usleep(2000);
    if (has("failing")) {
        errno = EIO;
        return -1;
    }
    pthread_mutex_lock(&lock);
    if (--syncs_left == 0) kill(getpid(), SIGKILL);
    keep(path);
    pthread_mutex_unlock(&lock);
    return 0;
}

int fdatasync(int file) { return fsync(file); }

/* On a full disk, a file can be overwritten but cannot grow. */
ssize_t write(int file, const void *bytes, size_t length) {
    char path[PATH_MAX];
    struct stat status;
    if ((has("full") || has("tables-full")) && is_watched(file, path) && (has("full") || strstr(path, "/tree/"))) {
        fstat(file, &status);
        off_t room = status.st_size - lseek(file, 0, SEEK_CUR);
        if (room <= 0) {
            errno = ENOSPC;
            return -1;
        }
        if (length > (size_t)room) length = room;
    }
    return syscall(SYS_write, file, bytes, length);
}
