// GCC and cicc map their heaps themselves, where glibc's setting for huge pages does not reach.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

extern "C" void* advised_mmap(void* at, size_t size, int protection, int flags, int fd,
                              off_t offset) asm("mmap");
extern "C" void* advised_mmap(void* at, size_t size, int protection, int flags, int fd,
                              off_t offset) {
  constexpr size_t kHugePage = size_t{2} << 20;
  void* mapped =
      reinterpret_cast<void*>(syscall(SYS_mmap, at, size, protection, flags, fd, offset));
  const int saved = errno;
  if (mapped != MAP_FAILED && (flags & MAP_ANONYMOUS) != 0 && size >= kHugePage)
    madvise(mapped, size, MADV_HUGEPAGE);
  errno = saved;
  return mapped;
}
