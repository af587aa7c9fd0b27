/*
 * Preloaded into a libibumad program, this turns what it does with InfiniBand's
 * files into calls on the simulator, which does all the thinking. The protocol
 * is described in transport/ibsim/driver.go.
 */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { CALL_OPEN = 1, CALL_WRITE = 2, HEADER = 64, LENGTH_AT = 16, MAD = 256, MAX_FD = 4096 };

/* The open umad devices, by descriptor. Each is a socket, so poll needs no help. */
static struct device {
	int32_t handle;
	int read_flags;
	pthread_mutex_t reading, writing;
} devices[MAX_FD];

#define REAL(name) ({ \
	static typeof(name) *real; \
	real ? real : (real = dlsym(RTLD_NEXT, #name)); \
})

static struct device *device(int fd) { return fd >= 0 && fd < MAX_FD && devices[fd].handle ? &devices[fd] : NULL; }

static int fail(int error) { errno = error; return -1; }

static int simulated(const char *path)
{
	const char *sysfs = "/sys/class/infiniband", *dev = "/dev/infiniband/";
	return path && getenv("WEFT_SIM_SOCKET") && (!strncmp(path, sysfs, strlen(sysfs)) || !strncmp(path, dev, strlen(dev)));
}

/* move sends or receives all of a buffer. */
static int move(int fd, void *buffer, size_t size, int sending)
{
	for (char *at = buffer, *end = at + size; at < end;) {
		ssize_t n = sending ? send(fd, at, end - at, MSG_NOSIGNAL) : recv(fd, at, end - at, 0);
		if (n > 0)
			at += n;
		else if (n == 0 || errno != EINTR)
			return fail(EIO);
	}
	return 0;
}

/* put sends a call whose payload is in two parts. */
static int put(int fd, uint32_t number, const void *a, size_t a_size, const void *b, size_t b_size)
{
	uint32_t *call = malloc(8 + a_size + b_size);
	if (!call)
		return -1;
	call[0] = number;
	call[1] = a_size + b_size;
	memcpy(mempcpy(call + 2, a, a_size), b, b_size);
	int result = move(fd, call, 8 + a_size + b_size, 1);
	free(call);
	return result;
}

/* ask makes the first call on a new connection, and returns it with the reply's payload unread. */
static int ask(uint32_t number, const void *a, size_t a_size, const void *b, size_t b_size, int32_t *result)
{
	struct sockaddr_un to = { AF_UNIX };
	int32_t reply[2] = { -EIO };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	strncpy(to.sun_path, getenv("WEFT_SIM_SOCKET") ?: "", sizeof to.sun_path - 1);
	socklen_t size = offsetof(struct sockaddr_un, sun_path) + strlen(to.sun_path);
	to.sun_path[0] = 0; /* was the @ of an abstract name */
	if (fd < MAX_FD && !connect(fd, (struct sockaddr *)&to, size) && !put(fd, number, a, a_size, b, b_size))
		move(fd, reply, sizeof reply, 0);
	if ((*result = reply[0]) >= 0)
		return fd;
	close(fd);
	return fail(-reply[0]);
}

int open(const char *path, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	int mode = va_arg(rest, int);
	va_end(rest);
	if (!simulated(path))
		return REAL(open)(path, flags, mode);

	const char *node = getenv("WEFT_SIM_NODE") ?: "";
	int32_t handle;
	int fd = ask(CALL_OPEN, node, strlen(node) + 1, path, strlen(path), &handle);
	if (fd >= 0)
		devices[fd] = (struct device){ handle, flags & O_NONBLOCK ? MSG_DONTWAIT : 0 };
	return fd;
}

int close(int fd)
{
	if (device(fd))
		devices[fd].handle = 0;
	return REAL(close)(fd);
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list rest;
	va_start(rest, request);
	void *argument = va_arg(rest, void *);
	va_end(rest);
	if (!device(fd))
		return REAL(ioctl)(fd, request, argument);

	int32_t result;
	int call = ask(request, &devices[fd].handle, 4, argument, _IOC_SIZE(request), &result);
	if (call < 0)
		return -1;
	if (_IOC_DIR(request) & _IOC_READ)
		result = move(call, argument, _IOC_SIZE(request), 0);
	close(call);
	return result;
}

ssize_t write(int fd, const void *frame, size_t size)
{
	struct device *d = device(fd);
	if (!d)
		return REAL(write)(fd, frame, size);
	pthread_mutex_lock(&d->writing);
	int result = put(fd, CALL_WRITE, frame, size, "", 0);
	pthread_mutex_unlock(&d->writing);
	return result ?: (ssize_t)size;
}

/* take reads one frame. One that does not fit stays queued, and its header tells its length. */
static ssize_t take(int fd, char *frame, size_t room, int flags)
{
	uint32_t length;
	ssize_t n;
	if (room < HEADER)
		return fail(EINVAL);
	do
		n = recv(fd, frame, room < HEADER + MAD ? room : HEADER + MAD, MSG_PEEK | flags);
	while (n > 0 && n < HEADER);
	if (n <= 0)
		return n ? -1 : fail(EIO);
	memcpy(&length, frame + LENGTH_AT, sizeof length);
	if (length > room)
		return fail(room < HEADER + MAD ? EINVAL : ENOSPC);
	return move(fd, frame, length, 0) ?: (ssize_t)length;
}

ssize_t read(int fd, void *frame, size_t room)
{
	struct device *d = device(fd);
	if (!d)
		return REAL(read)(fd, frame, room);
	pthread_mutex_lock(&d->reading);
	ssize_t n = take(fd, frame, room, d->read_flags);
	pthread_mutex_unlock(&d->reading);
	return n;
}

/* Directories are listed from a tree that has only their names. */
static const char *outline(const char *path, char *buffer)
{
	if (!simulated(path))
		return path;
	snprintf(buffer, PATH_MAX, "%s%s", getenv("WEFT_SIM_OUTLINE") ?: "", path);
	return buffer;
}

DIR *opendir(const char *path)
{
	char buffer[PATH_MAX];
	return REAL(opendir)(outline(path, buffer));
}

int scandir(const char *path, struct dirent ***list, int (*keep)(const struct dirent *),
	    int (*compare)(const struct dirent **, const struct dirent **))
{
	char buffer[PATH_MAX];
	return REAL(scandir)(outline(path, buffer), list, keep, compare);
}

/* Programs built for large files use other names for the same functions. */
#ifdef __LP64__
extern typeof(open) large_open __asm__("open64") __attribute__((alias("open"), nonnull));
extern typeof(scandir) large_scandir __asm__("scandir64") __attribute__((alias("scandir"), nonnull));
#endif

/* opa-fm opens issm as a stream. */
FILE *fopen(const char *path, const char *mode)
{
	if (!simulated(path))
		return REAL(fopen)(path, mode);
	int fd = open(path, O_RDONLY);
	return fd < 0 ? NULL : fdopen(fd, mode);
}

/*
 * Omni-Path's programs also open the device through libibverbs, only to wait
 * for its events. They get one whose events never come. These are the leading
 * members of struct ibv_device and struct ibv_context.
 */
struct verbs_device { void *operations[2]; int node_type, transport_type; char name[64]; };
struct verbs_context { struct verbs_device *device; void *operations[32]; int command_fd, event_fd; };

static const char *hfi(void) { return getenv("WEFT_SIM_HFI"); }

struct verbs_device **ibv_get_device_list(int *count)
{
	static struct verbs_device only, *list[] = { &only, NULL };
	if (!hfi())
		return REAL(ibv_get_device_list)(count);
	snprintf(only.name, sizeof only.name, "%s", hfi());
	if (count)
		*count = 1;
	return list;
}

void ibv_free_device_list(struct verbs_device **list)
{
	if (!hfi())
		REAL(ibv_free_device_list)(list);
}

struct verbs_context *ibv_open_device(struct verbs_device *device)
{
	if (!hfi())
		return REAL(ibv_open_device)(device);
	struct verbs_context *context = calloc(1, sizeof *context);
	if (context)
		*context = (struct verbs_context){ device, .event_fd = eventfd(0, EFD_CLOEXEC) };
	return context;
}

int ibv_close_device(struct verbs_context *context)
{
	if (!hfi())
		return REAL(ibv_close_device)(context);
	close(context->event_fd);
	free(context);
	return 0;
}

/*
 * opa-fm replaces its control socket when it starts. That of a simulated one
 * goes in the working directory, where it cannot displace a real manager's.
 */
static const char *beside(const char *path)
{
	const char *shared = "/var/lib/opa-fm/";
	return hfi() && !strncmp(path, shared, strlen(shared)) ? path + strlen(shared) : path;
}

int unlink(const char *path) { return REAL(unlink)(beside(path)); }

int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
	struct sockaddr_un given = { 0 }, moved = { AF_UNIX };
	memcpy(&given, address.__sockaddr__, size < sizeof given ? size : sizeof given - 1);
	if (given.sun_family != AF_UNIX || beside(given.sun_path) == given.sun_path)
		return REAL(bind)(fd, address, size);
	strcpy(moved.sun_path, beside(given.sun_path));
	return REAL(bind)(fd, &moved, sizeof moved);
}
