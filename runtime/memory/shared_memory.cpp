#include "runtime/memory/shared_memory.h"

#include "runtime/base/error.h"
#include "runtime/memory/free_list.h"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>

namespace tilewire {
namespace {

// Below this, writing zeros is quicker than taking pages from every PE that has mapped them.
constexpr size_t kSmallestDiscard = size_t{256} << 10;

char *mapOrThrow(void *address, size_t bytes, int protection, int flags, int file, size_t offset) {
  void *result = mmap(address, bytes, protection, flags, file, static_cast<off_t>(offset));
  checkCall(result == MAP_FAILED ? -1 : 0, "map shared memory");
  return static_cast<char *>(result);
}

} // namespace

size_t pageSize() { return sysconf(_SC_PAGESIZE); }

void SharedMemory::Unmap::operator()(char *address) const { munmap(address, bytes); }

SharedMemory::SharedMemory(Bootstrap &bootstrap, size_t bytesPerPe, const std::string &name)
    : pe(bootstrap.pe()), bytes(bytesPerPe), stride(roundUp(bytesPerPe, kAlignment)),
      mapping(nullptr, Unmap{0}), offsets(bootstrap.nPes()) {
  const auto together = [&](const std::function<void()> &step) {
    bootstrap.together(step, concat(name, " of ", bytes, " bytes for each PE: "));
  };
  together([&] {
    if (stride > (size_t{1} << 62) / offsets.size())
      throw Error(Error::Invalid, "no address space is so large");
    if (pe != 0)
      return;
    memory = File(
        checkCall(memfd_create(("tilewire " + name).c_str(), MFD_CLOEXEC), "create shared memory"));
    checkCall(ftruncate(memory.get(), static_cast<off_t>(stride * offsets.size())),
              "size shared memory");
  });
  memory = bootstrap.broadcastFile(0, std::move(memory));
  together([&] {
    if (static_cast<size_t>(lseek(memory.get(), 0, SEEK_END)) != stride * offsets.size())
      throw Error(Error::Invalid, "PE 0 asked for another size");
    map(bootstrap.nPes());
  });
}

void SharedMemory::map(int nPes) {
  const size_t total = stride * nPes;
  mapping = {mapOrThrow(nullptr, total + kAlignment, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
             Unmap{total + kAlignment}};
  const auto start = reinterpret_cast<uintptr_t>(mapping.get());
  first = mapOrThrow(mapping.get() + (roundUp(start, kAlignment) - start), total,
                     PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory.get(), 0);
  // A core dump would commit every page.
  madvise(first, total, MADV_DONTDUMP);
  placeAt(slice(pe));
}

void SharedMemory::placeAt(char *address) {
  base = address;
  for (int peer = 0; peer < std::ssize(offsets); ++peer)
    offsets[peer] = peer == pe ? 0 : slice(peer) - base;
}

[[gnu::no_sanitize("address", "thread")]] void copyStaticData(void *zeros,
                                                              std::span<const char> pages) {
  using Word [[gnu::may_alias]] = uint64_t;
  const auto *source = reinterpret_cast<const Word *>(pages.data());
  for (size_t index = 0; index < pages.size() / sizeof(Word); ++index) {
    if (source[index] != 0)
      static_cast<Word *>(zeros)[index] = source[index];
  }
}

void SharedMemory::adopt(char *address) {
  copyStaticData(slice(pe), {address, bytes});
  placeAt(mapOrThrow(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory.get(),
                     pe * stride));
}

std::span<char> SharedMemory::discard(size_t offset, size_t bytes) {
  if (bytes >= kSmallestDiscard) {
    const size_t page = pageSize();
    const std::span pages(base + roundUp(offset, page), base + (offset + bytes) / page * page);
    if (madvise(pages.data(), pages.size(), MADV_REMOVE) == 0)
      return pages;
  }
  return {base + offset, 0};
}

bool SharedMemory::acquire(size_t offset, size_t bytes) {
  const std::span<char> zeroed = discard(offset, bytes);
  std::fill(base + offset, zeroed.data(), 0);
  std::fill(zeroed.data() + zeroed.size(), base + offset + bytes, 0);
  return true;
}

void SharedMemory::release(size_t offset, size_t bytes) { discard(offset, bytes); }

} // namespace tilewire
