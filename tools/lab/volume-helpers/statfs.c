/* Preloaded into libvirtd, to which the bind mounts of mount.nfs then look like NFS.
 * libvirt refuses to live-migrate a guest whose volume is on a local file system. */
#define _GNU_SOURCE
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char MOUNTS[] = "/run/volumes/";

int statfs64(const char *path, struct statfs64 *result)
{
    int status = syscall(SYS_statfs, path, result);

    if (status == 0 && strncmp(path, MOUNTS, strlen(MOUNTS)) == 0)
        result->f_type = NFS_SUPER_MAGIC;
    return status;
}
