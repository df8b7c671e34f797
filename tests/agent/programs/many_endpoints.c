// As a rank of a very large job: two lanes to each of many peers, and as many that it never uses.
// Peer n gets n % 3 + 1 messages on each lane.
#include <stdlib.h>
#include <string.h>
#include <uct/api/uct.h>

#define CHECK(call) ((call) == UCS_OK ? (void)0 : exit(70))

enum { kPeers = 50000 };

static ucs_status_t OnMessage(void* count, void* data, size_t length, unsigned flags) {
  ++*(long*)count;
  return UCS_OK;
}

static uct_md_h OpenSelf(void) {
  uct_component_h* components;
  unsigned count;
  CHECK(uct_query_components(&components, &count));
  for (unsigned i = 0; i < count; ++i) {
    uct_component_attr_t attributes = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    CHECK(uct_component_query(components[i], &attributes));
    if (strcmp(attributes.name, "self") != 0) continue;
    uct_md_config_t* config;
    uct_md_h md;
    CHECK(uct_md_config_read(components[i], NULL, NULL, &config));
    CHECK(uct_md_open(components[i], "self", config, &md));
    return md;
  }
  exit(70);
}

static void UseLane(uct_md_h md, uct_worker_h worker, long* received) {
  const uct_iface_params_t params = {
      .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
      .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
      .mode.device = {"self", "memory"}};
  uct_iface_config_t* config;
  uct_iface_h iface;
  CHECK(uct_md_iface_config_read(md, "self", NULL, NULL, &config));
  CHECK(uct_iface_open(md, worker, &params, config, &iface));
  CHECK(uct_iface_set_am_handler(iface, 1, OnMessage, received, 0));
  uint64_t device[8] = {0};
  uint64_t address[8] = {0};
  CHECK(uct_iface_get_device_address(iface, (uct_device_addr_t*)device));
  CHECK(uct_iface_get_address(iface, (uct_iface_addr_t*)address));
  const uct_ep_params_t to = {.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface = iface,
                              .dev_addr = (uct_device_addr_t*)device,
                              .iface_addr = (uct_iface_addr_t*)address};
  for (int peer = 0; peer < kPeers; ++peer) {
    uct_ep_h used;
    uct_ep_h unused;
    CHECK(uct_ep_create(&to, &used));
    CHECK(uct_ep_create(&to, &unused));
    for (int i = 0; i <= peer % 3; ++i) CHECK(uct_ep_am_short(used, 1, 0, "", 0));
  }
}

int main(void) {
  ucs_async_context_t* async;
  uct_worker_h worker;
  CHECK(ucs_async_context_create(UCS_ASYNC_MODE_POLL, &async));
  CHECK(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker));
  const uct_md_h md = OpenSelf();
  long received = 0;
  for (int lane = 0; lane < 2; ++lane) UseLane(md, worker, &received);
  return received == 2 * 99999 ? 0 : 1;
}
