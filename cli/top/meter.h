// Rates, from the totals that daemons report time after time.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "jobs/local/live_jobs.h"

namespace uctrace::cli {

// Each is per second.
struct Rates {
  struct Transport {
    double operations = 0;
    double bytes = 0;
  };

  double calls = 0;  // Without polls that found nothing.
  double messages = 0;
  double bytes = 0;
  // By name and device. Those that the process has ever used.
  std::map<std::pair<std::string, std::string>, Transport> transports;

  Rates& operator+=(const Rates& other);
};

struct MeteredProcess {
  jobs::LiveProcess live;
  std::optional<Rates> rates;  // Empty when it is first seen, or its daemon gave no totals.
};

class Meter {
 public:
  // The rates since the last call.
  std::vector<MeteredProcess> Read(std::vector<jobs::LiveProcess> processes);

 private:
  std::map<std::pair<std::string, std::string>, model::Counters> last_;  // By node and segment.
};

}  // namespace uctrace::cli
