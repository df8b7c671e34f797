#include "cli/doctor/sample_rank.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/prctl.h>
#include <ucp/api/ucp.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <thread>

#include "config/variables.h"
#include "os/spawn.h"

namespace uctrace::cli::doctor {
namespace {

using Message = std::array<char, kSampleBytes>;
constexpr Message kMessage = {'h', 'e', 'l', 'l', 'o'};

void Require(bool done, const std::string& what) {
  if (!done) throw std::runtime_error(what + " failed");
}

// The agent's wrapper comes first, as it does for a program that was linked to the library.
template <typename Function>
Function* Find(const char* name) {
  void* symbol = dlsym(RTLD_DEFAULT, name);
  Require(symbol != nullptr, std::string("finding ") + name);
  return reinterpret_cast<Function*>(symbol);
}
#define UCP(name) Find<decltype(ucp_##name)>("ucp_" #name)

template <typename... Arguments>
void CallMpi(const char* name, Arguments... arguments) {
  Require(Find<int(Arguments...)>(name)(arguments...) == 0, name);
}

// It spins as a waiting rank does, because the stack of a thread that sleeps needs no sampling.
void AwaitRelease() {
  std::atomic<bool> released = false;
  const std::jthread listener([&] {
    if (write(os::kPassedFd, "", 1) == 1) os::ReadAll(os::kPassedFd);
    released = true;
  });
  while (!released) continue;
}

template <typename Handle>
void ExchangeOverMpi(Handle world, Handle byte) {
  constexpr int kSelf = 0;
  CallMpi("MPI_Init", nullptr, nullptr);
  for (int tag = 0; tag < kSampleMessages; ++tag) {
    Message received{};
    Handle request{};
    std::array<uint64_t, 8> status{};
    CallMpi("MPI_Irecv", received.data(), kSampleBytes, byte, kSelf, tag, world, &request);
    CallMpi("MPI_Send", kMessage.data(), kSampleBytes, byte, kSelf, tag, world);
    CallMpi("MPI_Wait", &request, status.data());
    Require(received == kMessage, "the delivery of a message");
  }
  AwaitRelease();
  CallMpi("MPI_Finalize");
}

void ExchangeOverMpi() {
  if (void* world = dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world")) {
    return ExchangeOverMpi(world, dlsym(RTLD_DEFAULT, "ompi_mpi_byte"));
  }
  if (dlsym(RTLD_DEFAULT, "MPIR_Dup_fn") == nullptr) {
    throw std::runtime_error("the library has the ABI of neither Open MPI nor MPICH");
  }
  constexpr int kMpichWorld = 0x44000000;
  constexpr int kMpichByte = 0x4c00010d;
  ExchangeOverMpi(kMpichWorld, kMpichByte);
}

// Uses only calls that every UCX has, so that one which is too old is named as such.
void ExchangeOverUcx() {
  const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
  ucp_context_h context = nullptr;
  Require(UCP(init_version)(UCP_API_MAJOR, UCP_API_MINOR, &params, nullptr, &context) == UCS_OK,
          "ucp_init");
  const ucp_worker_params_t worker_params = {};
  ucp_worker_h worker = nullptr;
  Require(UCP(worker_create)(context, &worker_params, &worker) == UCS_OK, "ucp_worker_create");
  ucp_address_t* address = nullptr;
  size_t size = 0;
  Require(UCP(worker_get_address)(worker, &address, &size) == UCS_OK, "ucp_worker_get_address");
  const ucp_ep_params_t to_self = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                   .address = address};
  ucp_ep_h endpoint = nullptr;
  Require(UCP(ep_create)(worker, &to_self, &endpoint) == UCS_OK, "ucp_ep_create");

  const auto finish = [worker](ucs_status_ptr_t request) {
    Require(!UCS_PTR_IS_ERR(request), "a transfer");
    if (request == nullptr) return;
    while (UCP(request_check_status)(request) == UCS_INPROGRESS) UCP(worker_progress)(worker);
    UCP(request_free)(request);
  };
  const ucp_datatype_t byte = ucp_dt_make_contig(1);
  for (ucp_tag_t tag = 0; tag < kSampleMessages; ++tag) {
    Message received{};
    void* receive = UCP(tag_recv_nb)(worker, received.data(), kSampleBytes, byte, tag, ~0ULL,
                                     [](void*, ucs_status_t, ucp_tag_recv_info_t*) {});
    finish(UCP(tag_send_nb)(endpoint, kMessage.data(), kSampleBytes, byte, tag,
                            [](void*, ucs_status_t) {}));
    finish(receive);
    Require(received == kMessage, "the delivery of a message");
  }
  AwaitRelease();
}

// The agent shows its wrappers only for libraries that were there when it was loaded.
int RestartWithFirstOf(std::span<const std::string> libraries, const std::string& kind) {
  for (const std::string& library : libraries) {
    void* handle = dlopen(library.c_str(), RTLD_LAZY);
    link_map* loaded = nullptr;
    if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &loaded) != 0) continue;
    // The loader splits LD_PRELOAD at spaces, but not its search path.
    const std::filesystem::path path = loaded->l_name;
    const bool spaced = path.native().find(' ') != std::string::npos;
    const auto append = [](const char* name, const std::string& element) {
      const std::string list(config::OwnVariable(name));
      setenv(name, (list.empty() ? element : list + ":" + element).c_str(), 1);
    };
    if (spaced) append("LD_LIBRARY_PATH", path.parent_path());
    append("LD_PRELOAD", spaced ? path.filename() : path);
    execl("/proc/self/exe", "uctrace-ctl", kSampleRankFlag, kind.c_str(), nullptr);
    Require(false, "executing /proc/self/exe");
  }
  if (const char* why = dlerror()) std::fprintf(stderr, "%s\n", why);
  return kNoLibraryStatus;
}

}  // namespace

int RunSampleRank(const std::vector<std::string>& words) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // UCX logs there.
  const std::string kind = words.size() > 1 ? words[1] : "";
  Require(kind == kWithMpi || kind == kWithUcx, "reading the arguments that doctor passes");
  if (words.size() > 2) return RestartWithFirstOf(std::span(words).subspan(2), kind);
  kind == kWithMpi ? ExchangeOverMpi() : ExchangeOverUcx();
  return 0;
}

}  // namespace uctrace::cli::doctor
