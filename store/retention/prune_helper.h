// What Age and its helper say to each other: one Order, then one Account.
#pragma once

#include <string>
#include <vector>

#include "model/fields.h"
#include "store/retention/aging.h"

namespace uctrace::aging {

struct Order {
  std::string work_path;
  bool only_this_host = false;
  bool takes_turns = false;
  bool dry_run = false;
  std::vector<std::string> spared_keys;
  config::Quota quota;
  std::vector<std::tuple<uint64_t, Cause>> evictions;  // Jobs that go besides, by fingerprint.
};
UCTRACE_FIELDS(Order, work_path, only_this_host, takes_turns, dry_run, spared_keys, quota,
               evictions)

struct Entry {
  Job job;                   // Its cause says that it was chosen.
  uint64_t fingerprint = 0;  // It changes when the job gets another dump.
  bool removed = false;
};
UCTRACE_FIELDS(Entry, job, fingerprint, removed)
UCTRACE_FIELDS(Job, work_path, uid, id, key, program, time, bytes, failed, spared,
               in_node_work_path, cause)

struct Account {
  std::vector<Entry> entries;
  std::vector<std::string> problems;
  uint64_t dumps_of_other_hosts = 0;
};
UCTRACE_FIELDS(Account, entries, problems, dumps_of_other_hosts)

}  // namespace uctrace::aging
