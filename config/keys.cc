#include "config/keys.h"

#include "config/values.h"

namespace uctrace::config {
namespace {

using Keys = std::map<std::string, Setter>;

template <typename Target, typename Value>
Setter Into(Target& target, Result<Value> (*read)(std::string_view)) {
  return [&target, read](std::string_view text) -> Status {
    const Result<Value> value = read(text);
    if (!value) return value.error();
    target = *value;
    return Ok{};
  };
}

template <typename Read>
Setter ForAgent(Settings& settings, const char* variable, Read read) {
  return [&settings, variable, read](std::string_view text) -> Status {
    const auto value = read(text);
    if (!value) return value.error();
    settings.agent_variables[variable] = std::to_string(*value);
    return Ok{};
  };
}

Setter ForAgent(Settings& settings, const recorder::SizeSetting& size) {
  return ForAgent(settings, size.variable,
                  [&size](std::string_view text) { return ReadSize(text, size); });
}

Result<std::string> ReadCommand(std::string_view text) { return std::string(text); }

void AddQuota(const std::string& table, Quota& quota, Keys& keys) {
  keys[table + ".max_jobs"] = Into(quota.max_jobs, ReadCount);
  keys[table + ".max_bytes"] = Into(quota.max_bytes, ReadSize);
  keys[table + ".max_age"] = Into(quota.max_age, ReadAge);
}

void AddAllowance(const std::string& table, Allowance& allowance, Keys& keys) {
  keys[table + ".max_processes"] = Into(allowance.max_processes, ReadCount);
  keys[table + ".max_segment_bytes"] = Into(allowance.max_segment_bytes, ReadSize);
  keys[table + ".max_dumps_per_minute"] = Into(allowance.max_dumps_per_minute, ReadCount);
}

}  // namespace

Keys KeysOf(Settings& settings) {
  Keys keys;
  keys["work_path"] = Into(settings.work_path, ReadAbsolutePath);
  keys["work_path_timeout"] = Into(settings.work_path_timeout, ReadDuration);
  keys["socket"] = Into(settings.socket, ReadSocket);
  keys["stall_timeout"] = Into(settings.dumps.stall_timeout, ParseStallTimeout);
  keys["record_num"] = Into(settings.dumps.record_num, ParseRecordNum);
  keys["exit_dumps"] = Into(settings.dumps.exit_dumps, ParseOnOrOff);
  keys["device_flush_timeout"] = Into(settings.dumps.device_flush_timeout, ParseDeviceFlushTimeout);
  keys["full_history"] = Into(settings.dumps.full_history, ParseOnOrOff);
  keys["cancel_deadlock"] = Into(settings.dumps.cancel_deadlock, ParseOnOrOff);
  keys["buffer_size"] = ForAgent(settings, recorder::kBufferSize);
  keys["table_size"] = ForAgent(settings, recorder::kTableSize);
  keys["trace"] = ForAgent(settings, recorder::kTraceVariable, ParseOnOrOff);
  keys["trace_size"] = ForAgent(settings, recorder::kTraceSize);
  keys["disable"] = ForAgent(settings, "UCTRACE_DISABLE", ParseOnOrOff);
  keys["log"] = ForAgent(settings, "UCTRACE_LOG", ParseOnOrOff);
  keys["aging.min_free"] = Into(settings.aging.min_free, ReadSize);
  AddQuota("aging.user", settings.aging.user, keys);
  AddQuota("aging.node", settings.aging.node, keys);
  AddAllowance("limits.user", settings.limits.user, keys);
  AddAllowance("limits.node", settings.limits.node, keys);
  keys["limits.trace.enabled"] = Into(settings.limits.trace.enabled, ParseOnOrOff);
  keys["limits.trace.max_bytes"] = Into(settings.limits.trace.max_bytes, ReadSize);
  keys["limits.trace.max_jobs"] = Into(settings.limits.trace.max_jobs, ReadCount);
  keys["remote.listen"] = Into(settings.remote.listen, ReadEndpoint);
  keys["remote.port"] = Into(settings.remote.port, ReadPort);
  keys["remote.tls_ca"] = Into(settings.remote.tls_ca, ReadAbsolutePath);
  keys["remote.tls_cert"] = Into(settings.remote.tls_cert, ReadAbsolutePath);
  keys["remote.tls_key"] = Into(settings.remote.tls_key, ReadAbsolutePath);
  keys["remote.munge"] = Into(settings.remote.munge, ParseOnOrOff);
  keys["remote.munge_socket"] = Into(settings.remote.munge_socket, ReadAbsolutePath);
  keys["announce.job_output"] = Into(settings.announce.job_output, ParseOnOrOff);
  keys["announce.slurm_comment"] = Into(settings.announce.slurm_comment, ParseOnOrOff);
  keys["announce.hook"] = Into(settings.announce.hook, ReadCommand);
  keys["history.file"] = Into(settings.history.file, ReadAbsolutePath);
  keys["history.max_jobs"] = Into(settings.history.max_jobs, ReadCount);
  keys["history.max_age"] = Into(settings.history.max_age, ReadAge);
  keys["metrics.listen"] = Into(settings.metrics_listen, ReadEndpoint);
  return keys;
}

}  // namespace uctrace::config
