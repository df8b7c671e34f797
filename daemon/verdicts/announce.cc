#include "daemon/verdicts/announce.h"

#include <fmt/core.h>
#include <syslog.h>

#include "daemon/host/libsystemd.h"
#include "daemon/host/log.h"
#include "daemon/host/metrics.h"
#include "os/hook.h"

namespace uctrace::daemon {
namespace {

// As the journal and a hook get them: "UCTRACE_JOB=4711.0".
std::vector<std::string> VariablesOf(const model::JobRow& row) {
  return {"UCTRACE_JOB=" + row.id,
          "UCTRACE_VERDICT=" + row.verdict,
          "UCTRACE_USER=" + row.user,
          "UCTRACE_UID=" + std::to_string(row.uid),
          "UCTRACE_PROGRAM=" + row.program,
          "UCTRACE_HOSTS=" + row.hosts,
          "UCTRACE_CULPRIT_HOSTS=" + row.culprit_hosts,
          "UCTRACE_SITE=" + row.site};
}

void SendToJournal(const model::JobRow& row, const std::string& message) {
  std::vector<std::string> fields = VariablesOf(row);
  fields.insert(fields.end(), {"MESSAGE=" + message, "SYSLOG_IDENTIFIER=uctrace",
                               fmt::format("PRIORITY={}", row.failed ? LOG_WARNING : LOG_INFO)});
  std::vector<iovec> pieces;
  pieces.reserve(fields.size());
  for (std::string& field : fields) pieces.push_back({field.data(), field.size()});
  sd_journal_sendv(pieces.data(), static_cast<int>(pieces.size()));
}

}  // namespace

void Announce(const model::JobRow& row, const Config& config) {
  const std::string message =
      fmt::format("job {} of {} ({}): {}{}{}", row.id, row.user, row.program, row.verdict,
                  row.headline.empty() ? "" : ": ", row.headline);
  if (!config.is_private) SendToJournal(row, message);
  CountVerdict(row.verdict);
  LogInfo(message);
}

void RunSiteHook(const model::JobRow& row, const std::string& json, const Config& config,
                 const std::function<bool()>& cancelled) {
  const std::string& hook = config.settings.announce.hook;
  if (config.is_private || hook.empty()) return;
  if (const Status ran = os::RunHook(hook, json, VariablesOf(row), cancelled); !ran) {
    LogWarning(fmt::format("job {}: the hook {}", row.id, ran.error().message));
  }
}

}  // namespace uctrace::daemon
