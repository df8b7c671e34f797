#include "proto/munge.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/types.h>

#include <memory>
#include <string_view>

namespace uctrace::proto {
namespace {

// So that no credential which was made for another program, such as Slurm, is taken.
constexpr std::string_view kPayload = "uctrace";

// Of munge.h.
constexpr int kSocketOption = 8;
constexpr int kSocketError = 6;
constexpr int kReplayedError = 17;

struct Munge {
  void* (*create)();
  void (*destroy)(void*);
  int (*set)(void*, int, ...);
  int (*encode)(char**, void*, const void*, int);
  int (*decode)(const char*, void*, void**, int*, uid_t*, gid_t*);
  const char* (*detail)(void*);
  const char* (*error_text)(int);

  using Context = std::unique_ptr<void, void (*)(void*)>;
  Context Open(const std::string& socket) const {
    Context context(create(), destroy);
    if (context && !socket.empty()) set(context.get(), kSocketOption, socket.c_str());
    return context;
  }
};

// Each call tries again, since MUNGE may be installed while a daemon runs.
Result<Munge> LoadMunge() {
  void* library = dlopen("libmunge.so.2", RTLD_NOW | RTLD_NODELETE);
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  Munge munge{};
  if (library != nullptr && find(munge.create, "munge_ctx_create") &&
      find(munge.destroy, "munge_ctx_destroy") && find(munge.set, "munge_ctx_set") &&
      find(munge.encode, "munge_encode") && find(munge.decode, "munge_decode") &&
      find(munge.detail, "munge_ctx_strerror") && find(munge.error_text, "munge_strerror")) {
    return munge;
  }
  return Error{"MUNGE is not installed (libmunge.so.2)"};
}

using Allocated = std::unique_ptr<void, void (*)(void*)>;

}  // namespace

Result<std::string> MakeMungeCredential(const std::string& socket) {
  const Result<Munge> munge = LoadMunge();
  if (!munge) return munge.error();
  const Munge::Context context = munge->Open(socket);
  if (!context) return Error{"out of memory"};
  char* text = nullptr;
  const int error = munge->encode(&text, context.get(), kPayload.data(), kPayload.size());
  const Allocated owner(text, free);
  if (error == 0) return std::string(text);
  const char* const detail = munge->detail(context.get());
  return Within("MUNGE gives no credential", {detail ? detail : munge->error_text(error)});
}

Result<uint32_t> UserOfMungeCredential(const std::string& credential, const std::string& socket) {
  const Result<Munge> munge = LoadMunge();
  if (!munge) return Within("this node takes only client certificates", munge.error());
  const Munge::Context context = munge->Open(socket);
  if (!context) return Error{"out of memory"};
  void* payload = nullptr;
  int length = 0;
  uid_t uid = 0;
  const int error =
      munge->decode(credential.c_str(), context.get(), &payload, &length, &uid, nullptr);
  const Allocated owner(payload, free);
  if (error == kReplayedError) {
    return Error{"the MUNGE credential was replayed: each is good for one call"};
  }
  if (error == kSocketError) {
    return Error{"this node cannot check a MUNGE credential: its munged does not answer"};
  }
  if (error != 0) {
    return Error{
        fmt::format("the MUNGE credential is not valid here ({}): do both hosts have one key, and "
                    "the same time?",
                    munge->error_text(error))};
  }
  if (std::string_view(static_cast<const char*>(payload), length) != kPayload) {
    return Error{"the MUNGE credential was not made for uctrace: its payload must be \"uctrace\""};
  }
  return uid;
}

}  // namespace uctrace::proto
