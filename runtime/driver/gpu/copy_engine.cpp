#include "runtime/driver/gpu/copy_engine.h"

#include "runtime/base/backoff.h"

namespace tilewire::gpu {
namespace {

// Kernels hear of progress at least this often, so that a full ring refills while it drains.
constexpr uint64_t kLongestBatch = 64;

} // namespace

CopyEngine::CopyEngine(const Gpu &gpu, const StreamKernels &kernels, device::GpuCounters *counters,
                       WaitMonitor &monitor)
    : gpu(gpu), kernels(kernels), counters(counters), monitor(monitor), ring(gpu.driver) {}

CopyEngine::~CopyEngine() {
  thread = {};
  monitor.watchCopies(nullptr);
  if (stream != nullptr) {
    gpu.driver.synchronizeStream(stream);
    gpu.driver.destroyStream(stream);
  }
}

device::CopyRequest *CopyEngine::open() {
  if (const std::scoped_lock lock(starting); stream == nullptr) {
    // A copy within one GPU runs on multiprocessors, and this lets it use any that is free.
    gpu.enterWhole();
    stream = gpu.newStream();
    gpu.enter();
    start();
  }
  return reinterpret_cast<device::CopyRequest *>(ring.onGpu());
}

void CopyEngine::start() {
  thread = std::jthread([this](const std::stop_token &stop) { serve(stop); });
}

void CopyEngine::drain() {
  if (stream == nullptr)
    return;
  for (Backoff backoff; request(next) != nullptr;)
    backoff.pause();
  gpu.driver.check(gpu.driver.synchronizeStream(stream), "wait for the copy engine");
}

void CopyEngine::reset() {
  if (stream == nullptr)
    return;
  drain();
  const std::scoped_lock lock(starting);
  thread = {};
  ring->fill({});
  next = 0;
  start();
}

const device::CopyRequest *CopyEngine::request(uint64_t ticket) const {
  const device::CopyRequest &entry = (*ring)[ticket % device::kCopyRingSize];
  return __atomic_load_n(&entry.sequence, __ATOMIC_ACQUIRE) == ticket + 1 ? &entry : nullptr;
}

void CopyEngine::serve(const std::stop_token &stop) {
  auto attempt = [&](auto step) {
    try {
      step();
    } catch (const std::exception &error) {
      monitor.fail(std::string("the copy engine failed: ") + error.what());
    }
  };
  attempt([&] { gpu.enterWhole(); });
  for (;;) {
    uint64_t ticket = next;
    for (Backoff backoff; request(ticket) == nullptr; backoff.pause()) {
      if (stop.stop_requested())
        return;
    }
    for (const uint64_t end = ticket + kLongestBatch; ticket < end && request(ticket); ++ticket)
      attempt([&] { issue(*request(ticket)); });
    attempt([&] {
      gpu.driver.check(gpu.driver.write64(stream, &counters->copiesDone, ticket, 0),
                       "report its progress");
    });
    monitor.watchCopies(stream);
    next = ticket;
  }
}

// A stream's write follows its earlier copies, with a fence at system scope between them.
void CopyEngine::issue(const device::CopyRequest &request) const {
  const Driver &driver = gpu.driver;
  if (request.bytes != 0)
    gpu.copy(request.dest, request.source, request.bytes, stream);
  if (request.signalBytes == 0)
    return;
  if (request.adds != 0)
    kernels.add(stream, request.signal, request.signalBytes, request.value);
  else
    driver.check(request.signalBytes == 4
                     ? driver.write32(stream, request.signal, request.value, 0)
                     : driver.write64(stream, request.signal, request.value, 0),
                 "queue a signal");
}

} // namespace tilewire::gpu
