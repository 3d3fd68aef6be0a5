#include "runtime/shmem/globals.h"

#include "runtime/memory/shared_memory.h"
#include "runtime/shmem/call.h"

#include <algorithm>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

namespace tilewire::shmem {
namespace {

// The first run of adjacent pages that stay writable once the loader has relocated the object.
std::span<char> writablePages(const dl_phdr_info &object) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::span headers(object.dlpi_phdr, object.dlpi_phnum);
  uintptr_t readOnlyEnd = 0;
  for (const auto &header : headers)
    if (header.p_type == PT_GNU_RELRO)
      readOnlyEnd = header.p_vaddr + header.p_memsz;

  uintptr_t begin = 0;
  uintptr_t end = 0;
  for (const auto &header : headers) {
    const uintptr_t last = header.p_vaddr + header.p_memsz;
    if (header.p_type != PT_LOAD || (header.p_flags & PF_W) == 0 || last <= readOnlyEnd)
      continue;
    const uintptr_t first = std::max<uintptr_t>(header.p_vaddr, readOnlyEnd) / page * page;
    if (end == 0)
      begin = first;
    else if (first > end)
      break;
    end = (last + page - 1) / page * page;
  }
  return {reinterpret_cast<char *>(object.dlpi_addr + begin), end - begin};
}

// Shared pages would stay shared across `fork`. So they are copied before it, while the parent
// cannot run ahead, and the child moves the copy over them.
std::span<char> sharedPages;
thread_local void *childsCopy = nullptr;

void copyForChild() {
  childsCopy = nullptr;
  if (sharedPages.empty())
    return;
  childsCopy =
      mmap(nullptr, sharedPages.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (childsCopy != MAP_FAILED)
    copyStaticData(childsCopy, sharedPages);
}

void dropCopy() {
  if (childsCopy != nullptr && childsCopy != MAP_FAILED)
    munmap(childsCopy, sharedPages.size());
}

void adoptCopy() {
  if (childsCopy == nullptr)
    return;
  if (childsCopy == MAP_FAILED ||
      mremap(childsCopy, sharedPages.size(), sharedPages.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
             sharedPages.data()) == MAP_FAILED)
    fatal("fork: there is no memory for the child's static variables");
  sharedPages = {};
}

} // namespace

void shareStaticData(Pe &pe) {
  std::span<char> pages;
  // The executable is the first object.
  dl_iterate_phdr(
      [](dl_phdr_info *object, size_t, void *result) {
        *static_cast<std::span<char> *>(result) = writablePages(*object);
        return 1;
      },
      &pages);
  pe.shareGlobals(pages);
  sharedPages = pages;
  pthread_atfork(copyForChild, dropCopy, adoptCopy);
}

} // namespace tilewire::shmem
