// UCT's operations are inline calls through a table in each interface, so no symbol stands for
// them. libucp does open interfaces through the PLT, and that is where the table is patched.
#include "agent/layers/uct/interface.h"

#include <dlfcn.h>
#include <pthread.h>

#include <bitset>
#include <cstdio>
#include <cstring>

#include "agent/layers/process/process.h"
#include "agent/layers/ucp/ucx_library.h"
#include "agent/layers/ucp/wire.h"
#include "agent/layers/uct/gpu_buffers.h"
#include "agent/record/thread.h"
#include "agent/runtime/modules.h"
#include "model/facts.h"
#include "recorder/digest.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::uct {

namespace {

constexpr uint32_t kInterfaceCap = 1 << 15;

struct Domain {
  char name[UCT_MD_NAME_MAX];
};

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
constinit HandleMap<Domain> domains;
constinit recorder::TableWriter<abi::InterfaceRow> interface_rows(segment, abi::Table::kInterfaces);
constinit recorder::TableWriter<abi::HandlerRow> handler_rows(segment, abi::Table::kHandlers);
std::bitset<UCT_AM_ID_MAX> named_handlers;

constinit Next<decltype(::uct_md_open)> next_md_open("uct_md_open");
constinit Next<decltype(::uct_iface_open)> next_open("uct_iface_open");
constinit Next<decltype(::uct_iface_set_am_handler)> next_set_handler("uct_iface_set_am_handler");

void Close(uct_iface_h iface) {
  Interface& interface = InterfaceOf(iface);
  const auto key = reinterpret_cast<uintptr_t>(iface);
  interface.ops.iface_close(iface);
  interface.handle = nullptr;
  interfaces.Erase(key, &interface);
}

// Returns the digest of the address that peers connect to, or 0 if it has none.
uint64_t LearnAddresses(Interface& interface) {
  uct_iface_attr_t attributes[2] = {};  // With room for what later releases append.
  if (interface.ops.iface_query(interface.handle, attributes) != UCS_OK) return 0;
  interface.device_address_size = attributes[0].device_addr_len;
  interface.interface_address_size = attributes[0].iface_addr_len;
  interface.endpoint_address_size = attributes[0].ep_addr_len;
  alignas(8) char address[1024] = {};
  if (interface.device_address_size + interface.interface_address_size > sizeof address / 2 ||
      (interface.device_address_size != 0 &&
       interface.ops.iface_get_device_address(
           interface.handle, reinterpret_cast<uct_device_addr_t*>(address)) != UCS_OK)) {
    return 0;
  }
  interface.device_digest =
      recorder::DigestBytes(address, interface.device_address_size, interface.transport_digest);
  memset(address, 0, sizeof address);
  if ((attributes[0].cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE) == 0 ||
      interface.ops.iface_get_address(interface.handle,
                                      reinterpret_cast<uct_iface_addr_t*>(address)) != UCS_OK) {
    return 0;
  }
  return recorder::DigestBytes(address, interface.interface_address_size, interface.device_digest);
}

void Adopt(Interface& interface, uct_iface_h iface, uct_md_h md, const uct_iface_params_t& params) {
  const char* transport = params.mode.device.tl_name;
  const char* device = params.mode.device.dev_name;
  interface.handle = iface;
  interface.ops = iface->ops;
  interface.transport_digest = recorder::DigestText(transport);
  interface.reach = ReachOf(transport);
  interface.others.interface = &interface;
  const uint64_t address = LearnAddresses(interface);
  const Domain* domain = domains.Find(reinterpret_cast<uintptr_t>(md));
  const abi::InterfaceRow row{AddString(transport), AddString(device ? device : ""),
                              AddString(domain ? domain->name : ""), 0, address};
  {
    const recorder::ScopedLock lock(mutex);
    if (interface_rows.size() == 0) SetLayerFact(fact::kUctLayer, nullptr);
    if (interface_rows.size() < ScaledCap(kInterfaceCap))
      interface.id = interface_rows.TryAdd(row).id;
  }
  if (interface.id == 0 || !TryAddRow(interface.others) ||
      !interfaces.Insert(reinterpret_cast<uintptr_t>(iface), &interface).stored) {
    segment.CountDrop(Drop::kOtherRows);
    SetLayerFact(fact::kUctLayer, "some transports found no room in the tables");
    return;
  }
  Patch(iface->ops.iface_close, Close);
  PatchEndpointOperations(iface->ops);
  PatchDataOperations(iface->ops);
  Log("patched the transport %s on %s", transport, device);
}

// The struct has grown from release to release. It is copied only as far as the mask vouches for.
bool TryReplaceErrorHandler(const uct_iface_params_t& params, uct_iface_params_t& copy,
                            Interface& interface) {
  const uint64_t mask = params.field_mask;
  if ((mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER) == 0 || params.err_handler == nullptr ||
      mask >= uint64_t{2} * UCT_IFACE_PARAM_FIELD_FEATURES) {
    return false;
  }
  memcpy(&copy, &params, offsetof(uct_iface_params_t, am_alignment));
  if ((mask & UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT) != 0) copy.am_alignment = params.am_alignment;
  if ((mask & UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET) != 0) {
    copy.am_align_offset = params.am_align_offset;
  }
  if ((mask & UCT_IFACE_PARAM_FIELD_FEATURES) != 0) copy.features = params.features;
  interface.error_handler = params.err_handler;
  if ((mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG) != 0) {
    interface.error_argument = params.err_handler_arg;
  }
  copy.field_mask |= UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG;
  copy.err_handler = OnEndpointError;
  copy.err_handler_arg = &interface;
  return true;
}

void NoteDomain(const char* name) {
  static char names[512] = " ";
  char word[UCT_MD_NAME_MAX + 3];
  snprintf(word, sizeof word, " %s ", name);
  const recorder::ScopedLock lock(mutex);
  const size_t used = strlen(names);
  if (strstr(names, word) != nullptr || used + strlen(word) > sizeof names) return;
  snprintf(names + used, sizeof names - used, "%s", name);
  SetFact(fact::kUcxDomains, names + 1);
  names[strlen(names)] = ' ';
}

// An id has one handler in all of a process's interfaces, until it is removed.
void NoteHandler(uint8_t id, uct_am_callback_t handler) {
  {
    const recorder::ScopedLock lock(mutex);
    if (id >= named_handlers.size() || named_handlers[id]) return;
    named_handlers[id] = true;
  }
  RecordModules();
  auto* function = reinterpret_cast<void*>(handler);
  Dl_info symbol{};
  const char* name = nullptr;
  if (dladdr(function, &symbol) != 0 && symbol.dli_saddr == function) {
    name = symbol.dli_sname;
  } else if (ExtentOf(function).Contains(FindNext("ucp_init_version"))) {
    name = ucp::wire::HiddenHandlerName(id);
  }
  const abi::HandlerRow row{id, name != nullptr ? AddString(name) : 0,
                            reinterpret_cast<uintptr_t>(function)};
  const recorder::ScopedLock lock(mutex);
  if (handler_rows.TryAdd(row).row == nullptr) segment.CountDrop(Drop::kOtherRows);
}

}  // namespace

UCTRACE_EXPORT ucs_status_t uct_md_open(uct_component_h component, const char* md_name,
                                        const uct_md_config_t* config, uct_md_h* md_p) {
  auto* next = next_md_open.Get();
  if (next == nullptr) return UCS_ERR_UNSUPPORTED;
  const ucs_status_t status = next(component, md_name, config, md_p);
  if (Domain* domain = status == UCS_OK ? TryNew<Domain>() : nullptr) {
    snprintf(domain->name, sizeof domain->name, "%s", md_name);
    if (IsRecording()) NoteDomain(domain->name);
    const auto [stored, stale] = domains.Insert(reinterpret_cast<uintptr_t>(*md_p), domain);
    free(stored ? stale : domain);
  }
  return status;
}

UCTRACE_EXPORT ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker,
                                           const uct_iface_params_t* params,
                                           const uct_iface_config_t* config, uct_iface_h* iface_p) {
  auto* next = next_open.Get();
  if (next == nullptr) return UCS_ERR_UNSUPPORTED;
  // UCX 1.22 opens stub interfaces whose device fields are not set, also from a constructor.
  const bool is_device =
      md != nullptr && params != nullptr && (params->open_mode & UCT_IFACE_OPEN_MODE_DEVICE) != 0;
  Interface* interface = is_device && StartUcx() ? TryNew<Interface>() : nullptr;
  if (interface == nullptr) return next(md, worker, params, config, iface_p);
  uct_iface_params_t copy{};
  const bool replaced = TryReplaceErrorHandler(*params, copy, *interface);
  const ucs_status_t status = next(md, worker, replaced ? &copy : params, config, iface_p);
  if (status != UCS_OK) {
    free(interface);
    return status;
  }
  Adopt(*interface, *iface_p, md, *params);
  if (segment.header().mpi_phase == MpiPhase::kNotStarted) {
    LowerThread();
    process::WatchSignals();
  }
  return status;
}

UCTRACE_EXPORT ucs_status_t uct_iface_set_am_handler(uct_iface_h iface, uint8_t id,
                                                     uct_am_callback_t cb, void* arg,
                                                     uint32_t flags) {
  auto* next = next_set_handler.Get();
  if (next == nullptr) return UCS_ERR_UNSUPPORTED;
  if (cb != nullptr && IsRecording()) NoteHandler(id, cb);
  return next(iface, id, cb, arg, flags);
}

}  // namespace uctrace::agent::uct
