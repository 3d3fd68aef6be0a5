// A library that the runtime can do without, and so loads only when it is needed. It stays loaded.

#ifndef TILEWIRE_RUNTIME_BASE_SHARED_LIBRARY_H
#define TILEWIRE_RUNTIME_BASE_SHARED_LIBRARY_H

#include "runtime/base/error.h"

#include <dlfcn.h>

// A pointer to a function that the library's header declares.
#define TILEWIRE_FIND(library, function) (library).find<decltype(function)>(#function)

namespace tilewire {

class SharedLibrary {
public:
  explicit SharedLibrary(const char *name, int scope = RTLD_LOCAL)
      : handle(orThrow(dlopen(name, RTLD_NOW | scope))) {}

  template <class Function>
  Function *find(const char *name) const {
    return reinterpret_cast<Function *>(orThrow(dlsym(handle, name)));
  }

private:
  static void *orThrow(void *found) {
    if (found == nullptr)
      throw Error(dlerror());
    return found;
  }

  void *handle;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BASE_SHARED_LIBRARY_H
