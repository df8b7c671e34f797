#include "cli/options/job_selection.h"

#include "cli/options/filter_options.h"
#include "config/settings.h"
#include "config/values.h"
#include "model/text.h"
#include "recorder/clock.h"

namespace uctrace::cli {
namespace {

// "12h" or "-12h" ago, "today", "yesterday", a date, a time of day, or both.
Result<model::TimeNs> ReadSince(const std::string& text) {
  const auto now = static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME));
  const std::string age = text.substr(text.starts_with('-') ? 1 : 0);
  if (!age.empty() && std::isalpha(static_cast<unsigned char>(age.back())) != 0) {
    if (const Result<model::DurationNs> ago = config::ReadAge(age))
      return std::max<int64_t>(now - *ago, 1);
  }
  std::string typed = text;
  if (text == "today" || text == "yesterday") {
    typed = model::TimeText(text == "today" ? now : now - config::kDay).substr(0, 10);
  }
  const bool has_clock = typed.find(':') != std::string::npos;
  if (const Result<TimePoint> point = TimePoint::Parse(has_clock ? typed : typed + " 00:00")) {
    const model::TimeNs time = point->In({now, now});
    return time > now && typed.find('-') == std::string::npos ? time - config::kDay : time;
  }
  return Error{"'" + text +
               "' is not a time such as 12h, 7d, yesterday, 18:00 or '2026-12-25 18:00'"};
}

}  // namespace

void DeclareJobFilter(Options& options, model::JobFilter& filter) {
  const auto set_since = [&filter](const std::string& value) -> Status {
    const Result<model::TimeNs> time = ReadSince(value);
    if (!time) return time.error();
    filter.since = *time;
    return Ok{};
  };
  options.Flag("--failed", filter.failed, "Only jobs that failed or hang");
  options.Value("--since", "TIME", set_since,
                "Only jobs that still ran then: 12h, 7d, yesterday, '2026-12-25 18:00'");
  options.Value("--user", "NAME", IntoNonEmpty(filter.user),
                "Only this user's jobs. Only root sees other users' jobs");
}

void DeclareNodes(Options& options, jobs::NodeOptions& nodes) {
  const auto add_hosts = [&nodes](const std::string& value) -> Status {
    const Result<std::vector<jobs::Host>> hosts = jobs::ReadHosts(value);
    if (!hosts) return hosts.error();
    nodes.hosts.insert(nodes.hosts.end(), hosts->begin(), hosts->end());
    return Ok{};
  };
  const auto set_port = [&nodes](const std::string& value) -> Status {
    const Result<uint16_t> port = config::ReadPort(value);
    if (!port) return port.error();
    nodes.port = *port;
    return Ok{};
  };
  const auto set_timeout = [&nodes](const std::string& value) -> Status {
    const Result<model::DurationNs> ns = config::ReadDuration(value);
    if (!ns) return ns.error();
    nodes.timeout = std::chrono::ceil<std::chrono::milliseconds>(std::chrono::nanoseconds(*ns));
    if (*ns > 0 && nodes.timeout <= std::chrono::days(1)) return Ok{};
    return Error{"it must be more than 0 and at most a day"};
  };
  options.Repeated("--nodes", "HOSTLIST", add_hosts,
                   "Ask these nodes: gpu[001-128,200],login1 or a host file\n"
                   "(default with --job: those that Slurm names)");
  options.Value("--port", "N", set_port,
                "Their port (default: $UCTRACE_PORT, else that of the settings, else 7465)");
  options.Value("--tls-ca", "FILE", IntoNonEmpty(nodes.authority),
                "The authority that signed the nodes' certificates\n"
                "(default: $UCTRACE_TLS_CA, else that of the settings)");
  options.Value("--tls-cert", "FILE", IntoNonEmpty(nodes.certificate),
                "Your certificate (default: $UCTRACE_TLS_CERT, else MUNGE vouches for you)");
  options.Value("--tls-key", "FILE", IntoNonEmpty(nodes.key),
                "Its private key (default: $UCTRACE_TLS_KEY)");
  options.Value("--timeout", "SECONDS", set_timeout,
                "Give up on a node that is silent for so long (default: 10)");
}

void DeclareJob(Options& options, jobs::Query& query, const std::string& job_help) {
  options.Positional("PATH", IntoNonEmpty(query.path),
                     "A work path, a directory below one, a bundle, or a job's id\n"
                     "(default: $UCTRACE_WORK_PATH, else ~/uctrace; the node's work path;\n"
                     "and the jobs that run here)");
  options.Value("--job", "ID", IntoNonEmpty(query.id), job_help);
  DeclareNodes(options, query.nodes);
}

}  // namespace uctrace::cli
