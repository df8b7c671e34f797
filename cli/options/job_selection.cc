#include "cli/options/job_selection.h"

#include "config/values.h"

namespace uctrace::cli {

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
                     "A work path or any directory below one (default: $UCTRACE_WORK_PATH,\n"
                     "else ~/uctrace; the node's work path; and the jobs that run here)");
  options.Value("--job", "ID", IntoNonEmpty(query.id), job_help);
  DeclareNodes(options, query.nodes);
}

}  // namespace uctrace::cli
