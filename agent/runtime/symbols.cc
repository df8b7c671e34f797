#include "agent/runtime/symbols.h"

#include <dlfcn.h>
#include <link.h>

#include <cerrno>
#include <climits>
#include <cstdio>

#include "agent/record/handle_map.h"
#include "agent/runtime/allocate.h"
#include "agent/runtime/modules.h"
#include "recorder/digest.h"

namespace uctrace::agent {
namespace {

constinit HandleMap<void, 12> remembered;  // By the digest of the name.

// Copies the path of the n-th loaded file. dlopen must not be called while the list is locked.
bool CopyLoadedPath(int n, char* path) {
  return ForEachModule([&](const dl_phdr_info& module) {
    if (n-- > 0) return false;
    snprintf(path, PATH_MAX, "%s", module.dlpi_name);
    return true;
  });
}

void* FindIn(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* symbol = dlsym(library, name);
  dlclose(library);
  return symbol;
}

void* FindInLocalLibraries(const char* name) {
  // Only libraries loaded after the agent count: an earlier tool may forward to the agent.
  const Extent agent = ExtentOf(reinterpret_cast<const void*>(&FindNext));
  int first = 0;
  ForEachModule([&](const dl_phdr_info& module) {
    ++first;
    return ExtentOf(module).start == agent.start;
  });
  const HeapBuffer<char> path(PATH_MAX);
  for (int n = first; path && CopyLoadedPath(n, path.get()); ++n) {
    void* symbol = *path.get() == '\0' ? nullptr : FindIn(path.get(), name);
    if (symbol != nullptr && !agent.Contains(symbol)) return symbol;
  }
  return nullptr;
}

// Calls `use` with the path of the loaded file around `inside`. dladdr would search all its
// symbols.
template <typename Use>
void WithPathOf(const void* inside, Use use) {
  const char* path = nullptr;
  ForEachModule([&](const dl_phdr_info& module) {
    if (ExtentOf(module).Contains(inside)) path = module.dlpi_name;
    return path != nullptr;
  });
  if (path != nullptr && path[0] != '\0') use(path);
}

// Open MPI loads and unloads its components, and UCX with them.
void KeepLoaded(const void* inside) {
  WithPathOf(inside, [](const char* path) { dlopen(path, RTLD_LAZY | RTLD_NOLOAD); });
}

}  // namespace

void* FindNext(const char* name) {
  if (void* known = remembered.Find(recorder::DigestText(name))) return known;
  const ScopedQuiet quiet;
  void* symbol = dlsym(RTLD_NEXT, name);
  if (symbol == nullptr) symbol = FindInLocalLibraries(name);
  if (symbol != nullptr) KeepLoaded(symbol);
  return symbol;
}

bool RememberNext(const char* name) {
  void* symbol = dlsym(RTLD_NEXT, name);
  if (symbol == nullptr) return false;
  static Extent kept;
  if (!kept.Contains(symbol)) {
    KeepLoaded(symbol);
    kept = ExtentOf(symbol);
  }
  remembered.Insert(recorder::DigestText(name), symbol);
  return true;
}

void* FindFrom(const void* inside, const char* name) {
  const ScopedQuiet quiet;
  // The global scope comes first, since the program may hold a copy of the library's variable.
  void* symbol = dlsym(RTLD_DEFAULT, name);
  if (symbol == nullptr && inside != nullptr)
    WithPathOf(inside, [&](const char* path) { symbol = FindIn(path, name); });
  return symbol;
}

Extent ExtentOf(const void* inside) {
  Extent extent;
  const bool found = ForEachModule([&](const dl_phdr_info& module) {
    extent = ExtentOf(module);
    return extent.Contains(inside);
  });
  return found ? extent : Extent{};
}

}  // namespace uctrace::agent
