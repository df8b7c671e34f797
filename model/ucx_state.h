// What a process's UCX tables say. recorder/abi.h defines the fields.
#pragma once

#include <cstdint>
#include <string>

#include "model/event.h"

namespace uctrace::model {

struct Interface {
  std::string transport;
  std::string device;
  std::string domain;
  uint64_t address = 0;
};

struct Handler {
  uint32_t id = 0;
  std::string name;
  uint64_t function = 0;
};

struct UctEndpoint {
  uint32_t interface = 0;
  int32_t error = 0;
  uint64_t address = 0;
  uint64_t remote_address = 0;
};

struct UcpEndpoint {
  uint32_t uct_endpoint = 0;
  int32_t error = 0;
};

struct Traffic {
  uint32_t endpoint = 0;
  OpId op = 0;
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t retries = 0;
  uint64_t errors = 0;
  MemoryKind memory = MemoryKind::kHost;
  uint8_t gpu = 0;
};

}  // namespace uctrace::model
